# SPDX-License-Identifier: GPL-2.0
#
#   make KDIR=kernel-build-tree OUT=directory [ABI_VERSION=n]    writes OUT/skerry.ko
#
# ABI_VERSION builds a module that claims another version, to test that it is refused.

NAME := skerry
KBUILD_ARGUMENTS = ABI_VERSION=$(ABI_VERSION)

include ../module.mk
