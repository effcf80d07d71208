# SPDX-License-Identifier: GPL-2.0
#
#   make KDIR=kernel-build-tree OUT=directory [ABI_VERSION=n]    writes OUT/skerry.ko
#
# ABI_VERSION builds a module that claims another version, to test that it is refused.

KDIR ?= /lib/modules/$(shell uname -r)/build
OUT ?= build

# Kbuild writes objects beside their sources, so it is given a tree of links.
objects := $(abspath $(OUT))/skerry-objects

# The project calls an architecture amd64 that Linux calls x86.
linux_arch := $(if $(ARCH),ARCH=$(patsubst amd64,x86,$(ARCH)))

.PHONY: module lint clean
module:
	mkdir -p $(objects)
	find $(objects) -type l -delete
	cp -rs $(abspath Kbuild arch $(wildcard *.c *.h)) $(objects)
	$(MAKE) -C $(KDIR) M=$(objects) $(linux_arch) W=1 KCFLAGS=$(KCFLAGS) \
		SKERRY_ABI_INCLUDE=$(abspath ../abi/include) ABI_VERSION=$(ABI_VERSION) modules
	cmp -s $(objects)/skerry.ko $(OUT)/skerry.ko || cp $(objects)/skerry.ko $(OUT)/skerry.ko

lint: KCFLAGS = -Werror
lint: module

clean:
	rm -rf $(objects) $(OUT)/skerry.ko
