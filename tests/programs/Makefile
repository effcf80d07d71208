# Builds the C test programs into OUT/bin. musl.sh makes OUT/musl first.
ARCH ?= amd64
OUT ?= ../../build/$(ARCH)/tests
BIN := $(OUT)/bin

TRIPLET_amd64 := x86_64-linux
TRIPLET_arm64 := aarch64-linux
TRIPLET := $(TRIPLET_$(ARCH))

CC_glibc := $(TRIPLET)-gnu-gcc
# musl's specs hide the kernel's headers; search them last. gcc's outlined atomics need glibc.
MUSL_amd64 := -idirafter /usr/include/$(TRIPLET)-gnu -idirafter /usr/include
MUSL_arm64 := -idirafter /usr/$(TRIPLET)-gnu/include -mno-outline-atomics
CC_musl := $(CC_glibc) -specs $(OUT)/musl/specs $(MUSL_$(ARCH))
# musl's specs name only the folder of libc.a.
SHARED_LIBC_musl := -L$(OUT)/musl/lib/$(TRIPLET)-musl
CFLAGS := -std=gnu17 -D_GNU_SOURCE -O1 -fPIE -Wall -Wextra -Wno-unused-parameter -Werror -pthread

SYSCALLS := $(wildcard syscalls/*.c syscalls/arch/$(ARCH)/*.c)
XPMEM_HEADERS := ../../kernel/xemem/library/include
# The top-level Makefile builds it. A node mounts its own copy in containers.
XPMEM := $(abspath $(OUT)/../libxpmem.so.0)
LIBCS := glibc musl
PROGRAMS := crash run-jobs probe measure stream $(foreach libc,$(LIBCS),syscalls-$(libc)-static syscalls-$(libc)-dynamic xemem-peer-$(libc))

.PHONY: all
all: $(PROGRAMS:%=$(BIN)/%) $(OUT)/instructions.so

$(PROGRAMS:%=$(BIN)/%): | $(BIN)
$(BIN):
	mkdir -p $@

$(BIN)/probe: $(wildcard probe/*) snoop/secret.h ../../kernel/abi/include/skerry_abi.h
	$(CC_musl) $(CFLAGS) -I../../kernel/abi/include -static -o $@ $(filter %.c,$^)

$(BIN)/run-jobs: outside/run-jobs.c
	$(CC_musl) $(CFLAGS) -static -s -o $@ $<

$(BIN)/measure: measure/measure.c measure/detours.h xemem/mark.h
	$(CC_musl) $(CFLAGS) -O2 -static -o $@ $<

$(BIN)/crash: crash/crash.c
	$(CC_glibc) $(CFLAGS) -g -o $@ $<

$(BIN)/stream: stream/stream.c
	$(CC_glibc) $(CFLAGS) -O2 -fopenmp -o $@ $<

# QEMU loads this, so it is for the machine that runs the tests.
$(OUT)/instructions.so: $(wildcard instructions/*) xemem/mark.h | $(BIN)
	gcc $(CFLAGS) -fPIC -shared -o $@ $(filter %.c,$^)

define libc_rules
$(OUT)/objects/$(1)/%.o: %.c $(wildcard syscalls/*.h syscalls/arch/*.h syscalls/arch/$(ARCH)/*.h syscalls/arch/$(ARCH)/*.def)
	mkdir -p $$(@D)
	$(CC_$(1)) $(CFLAGS) -Isyscalls -c -o $$@ $$<

$(BIN)/syscalls-$(1)-static: $(SYSCALLS:%.c=$(OUT)/objects/$(1)/%.o)
	$(CC_$(1)) $(CFLAGS) -static -o $$@ $$^ -lm

$(BIN)/syscalls-$(1)-dynamic: $(SYSCALLS:%.c=$(OUT)/objects/$(1)/%.o)
	$(CC_$(1)) $(CFLAGS) $(SHARED_LIBC_$(1)) -o $$@ $$^ -lm

$(BIN)/xemem-peer-$(1): $(wildcard xemem/*.[ch] $(XPMEM_HEADERS)/*.h) measure/detours.h $(XPMEM)
	$(CC_$(1)) $(CFLAGS) -O2 -I$(XPMEM_HEADERS) $(SHARED_LIBC_$(1)) -o $$@ $$(filter %.c,$$^) $(XPMEM)
endef
$(foreach libc,$(LIBCS),$(eval $(call libc_rules,$(libc))))
