# SPDX-License-Identifier: GPL-2.0
#
#   make KDIR=kernel-build-tree OUT=directory ARCH=arm64    writes OUT/attest.ko

NAME := attest

include ../module.mk
