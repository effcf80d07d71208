# SPDX-License-Identifier: GPL-2.0
#
#   make KDIR=kernel-build-tree OUT=directory    writes OUT/xemem.ko
#
# skerry.ko must have been built in the same OUT.

NAME := xemem
KBUILD_ARGUMENTS = KBUILD_EXTRA_SYMBOLS=$(abspath $(OUT))/skerry-objects/Module.symvers

include ../../module.mk
