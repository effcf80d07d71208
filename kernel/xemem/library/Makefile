#   make OUT=directory [CC=compiler]    writes OUT/libxpmem.so.0
#   make install [PREFIX=/usr/local]    also the headers and cray-xpmem.pc; DESTDIR is honoured
#   make lint
#   make test [SEED=number]             stresses the frames' slot protocol; needs no device

OUT ?= ../../../build/$(arch)
PREFIX ?= /usr/local

machine := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))
arch := $(patsubst x86_64,amd64,$(patsubst aarch64,arm64,$(machine)))
ifeq ($(wildcard arch/$(arch)/*.c),)
$(error libxpmem has no port to '$(machine)'; set CC to a compiler for x86-64 or arm64)
endif

soname := libxpmem.so.0
abi := ../../abi/include/skerry_abi.h
sources := $(wildcard *.c frames/*.c arch/$(arch)/*.c)
headers := $(wildcard *.h frames/*.h include/*.h) $(abi)

common := -std=gnu17 -O2 -Wall -Wextra -Wshadow -Wmissing-prototypes -I. -Iinclude -I$(dir $(abi))
flags := $(common) -ffreestanding -fPIC -fno-stack-protector -U_FORTIFY_SOURCE -nostdlib -shared \
	-Wl,-soname,$(soname),--version-script=exports.map,-Bsymbolic,--hash-style=both \
	-Wl,-z,noexecstack,-z,relro,-z,now
-include arch/$(arch)/flags.mk

.DELETE_ON_ERROR:
.PHONY: install lint test

$(OUT)/$(soname): $(sources) $(headers) exports.map $(MAKEFILE_LIST)
	mkdir -p $(OUT)
	$(CC) $(flags) $(CFLAGS) -o $@ $(sources)
	@imports=$$(nm --dynamic --undefined-only --just-symbols $@); [ "$$imports" = __errno_location ] || \
		{ echo "To load under any C library, $@ may import only __errno_location, not:" $$imports >&2; exit 1; }

install: $(OUT)/$(soname)
	install -D --target-directory $(DESTDIR)$(PREFIX)/lib $<
	ln -sf $(soname) $(DESTDIR)$(PREFIX)/lib/libxpmem.so
	install -D --mode=644 --target-directory $(DESTDIR)$(PREFIX)/include include/*.h
	install --directory $(DESTDIR)$(PREFIX)/lib/pkgconfig
	sed 's|@PREFIX@|$(PREFIX)|' cray-xpmem.pc.in >$(DESTDIR)$(PREFIX)/lib/pkgconfig/cray-xpmem.pc

lint:
	$(CC) $(flags) -Werror -fanalyzer -o /dev/null $(sources)
	$(CC) $(common) -Werror -fsyntax-only tests/*.c
	clang-format --dry-run --Werror --style=file:../../../tests/programs/.clang-format \
		$(wildcard *.[ch] */*.[ch] arch/*/*.c)

test: $(OUT)/slots-stress
	$< $(SEED)

$(OUT)/slots-stress: tests/slots_stress.c frames/slots.c $(headers)
	mkdir -p $(OUT)
	$(CC) $(common) -o $@ $(filter %.c,$^)

# For the Python package's tests: the library with a model in place of /dev/xpmem.
$(OUT)/model/$(soname): tests/model_device.c $(filter-out device.c,$(sources)) $(headers)
	mkdir -p $(@D)
	$(CC) $(common) -fno-builtin -fPIC -shared -Wl,--version-script=exports.map -o $@ $(filter %.c,$^)
