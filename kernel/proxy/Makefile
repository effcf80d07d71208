#   make OUT=directory [ARCH=amd64] [CC=compiler]    writes OUT/proxy

OUT ?= build
ARCH ?= amd64

abi := ../abi/include/skerry_abi.h
sources := $(wildcard *.c arch/$(ARCH)/*.c arch/$(ARCH)/*.S)
headers := $(wildcard *.h arch/$(ARCH)/*.h) $(abi)

# The addresses below belong to the program. Position-independent code reaches this high without
# the large code model, and a fixed link address spares it relocations.
link_address := $(shell sed -n 's/^.define SKERRY_USER_END \(.*\)UL/\1/p' $(abi))

flags := -std=gnu17 -O2 -Wall -Wextra -Wshadow -Wmissing-prototypes -I. -Iarch/$(ARCH) -I$(dir $(abi)) \
	-ffreestanding -fPIE -fno-stack-protector -fno-asynchronous-unwind-tables \
	-nostdlib -static -no-pie -s -Wl,-Ttext-segment=$(link_address),--no-relax,-z,noexecstack
-include arch/$(ARCH)/flags.mk

$(OUT)/proxy: $(sources) $(headers) $(MAKEFILE_LIST)
	mkdir -p $(OUT)
	$(CC) $(flags) $(CFLAGS) -o $@ $(sources)

.PHONY: lint clean
lint:
	$(CC) $(flags) -Werror -fanalyzer -o /dev/null $(sources)

clean:
	rm -f $(OUT)/proxy
