# Builds the test programs into OUT.
ARCH ?= amd64
OUT ?= ../../build/$(ARCH)/tests/programs

TRIPLET_amd64 := x86_64-linux
TRIPLET_arm64 := aarch64-linux
TRIPLET := $(TRIPLET_$(ARCH))

CC_glibc := $(TRIPLET)-gnu-gcc
# musl's compiler wrapper hides the kernel's headers; search them last.
CC_musl := $(TRIPLET)-musl-gcc -idirafter /usr/include/$(TRIPLET)-gnu -idirafter /usr/include
CFLAGS := -std=gnu17 -D_GNU_SOURCE -O1 -g -fPIE -Wall -Wextra -Wno-unused-parameter -Werror -pthread

SYSCALLS := $(wildcard syscalls/*.c syscalls/arch/$(ARCH)/*.c)
LIBCS := glibc musl

.PHONY: all
all: $(foreach libc,$(LIBCS),$(OUT)/syscalls-$(libc)-static $(OUT)/syscalls-$(libc)-dynamic)

define libc_rules
$(OUT)/$(1)/%.o: %.c $(wildcard syscalls/*.h syscalls/arch/*.h)
	@mkdir -p $$(@D)
	@$(CC_$(1)) $(CFLAGS) -Isyscalls -c -o $$@ $$<

$(OUT)/syscalls-$(1)-static: $(SYSCALLS:%.c=$(OUT)/$(1)/%.o)
	@$(CC_$(1)) $(CFLAGS) -static -o $$@ $$^ -lm

$(OUT)/syscalls-$(1)-dynamic: $(SYSCALLS:%.c=$(OUT)/$(1)/%.o)
	@$(CC_$(1)) $(CFLAGS) -o $$@ $$^ -lm
endef
$(foreach libc,$(LIBCS),$(eval $(call libc_rules,$(libc))))
