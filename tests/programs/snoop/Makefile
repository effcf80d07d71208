# SPDX-License-Identifier: GPL-2.0
#
#   make KDIR=kernel-build-tree OUT=directory    writes OUT/snoop.ko

NAME := snoop

include ../../../kernel/module.mk
