# SPDX-License-Identifier: GPL-2.0
# Builds the Linux module NAME, from the folder that includes this.

KDIR ?= /lib/modules/$(shell uname -r)/build
OUT ?= build

kernel := $(abspath $(dir $(lastword $(MAKEFILE_LIST))))
# Kbuild writes objects beside their sources, so it is given a tree of links.
objects := $(abspath $(OUT))/$(NAME)-objects

# The project calls an architecture amd64 that Linux calls x86.
linux_arch := $(if $(ARCH),ARCH=$(patsubst amd64,x86,$(ARCH)))

.PHONY: module lint clean
module:
	mkdir -p $(objects)
	find $(objects) -type l -delete
	cp -rs $(abspath Kbuild $(wildcard arch *.c *.h)) $(objects)
	$(MAKE) -C $(KDIR) M=$(objects) $(linux_arch) W=1 KCFLAGS=$(KCFLAGS) \
		SKERRY_KERNEL=$(kernel) $(KBUILD_ARGUMENTS) modules
	cmp -s $(objects)/$(NAME).ko $(OUT)/$(NAME).ko || cp $(objects)/$(NAME).ko $(OUT)/$(NAME).ko

lint: KCFLAGS = -Werror
lint: module

clean:
	rm -rf $(objects) $(OUT)/$(NAME).ko
