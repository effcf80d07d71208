# SPDX-License-Identifier: GPL-2.0
#
#   make KDIR=kernel-build-tree OUT=directory    writes OUT/misdeed.ko

NAME := misdeed

include ../../../kernel/module.mk
