# The suites that need an emulated node. The top-level Makefile builds that node first.
ARCH ?= amd64
OUT := $(abspath ../build/$(ARCH)/tests)
# RUN and SKIP select tests by regular expression, as in "make -C tests e2e RUN=Signals".
RUN ?= .
SKIP ?=
SUITES ?= containers xemem pods
TAGS ?= e2e
TIMEOUT ?= 45m
# A suite lists in its file "images" those that it needs.
IMAGES ?= $(sort programs $(foreach suite,$(SUITES),$(file <e2e/$(suite)/images)))

SHELL := $(abspath ../scripts/shell.sh)
export ARCH

# One package at a time, because each boots an emulator.
GO_TEST := go test -v -p 1 -count 1 -timeout $(TIMEOUT) -tags $(TAGS) -run '$(RUN)' -skip '$(SKIP)'

.PHONY: programs modules images e2e kernels guest-node guests vmx command full bench lint
.NOTPARALLEL:

programs:
	@programs/musl.sh $(ARCH) $(OUT)/musl
	@with_progress "Building the test programs" $(MAKE) -C programs -j"$$(nproc)" OUT=$(OUT)

# Guests run the node's kernel, so these load in both.
modules:
	@for module in guest $(if $(filter arm64,$(ARCH)),snoop); do \
		with_progress "Building the module in programs/$$module" $(MAKE) -C programs/$$module lint OUT=$(OUT) \
			KDIR=$(abspath $(OUT)/../kernel/kdir) CROSS_COMPILE="$$(tool_prefix $(ARCH))" || exit; done

images: programs modules
	@GOARCH=$(ARCH) go build -ldflags='-s -w' -o $(OUT)/bin/ ./programs/httpd
ifeq ($(ARCH),amd64)
	@programs/xemem/stock.sh $(OUT)/stock
endif
	@for name in $(IMAGES); do ../scripts/debian-image.sh $(ARCH) images/recipes/$$name.sh \
		skerry.local/test-$$name:dev $(OUT)/images/$$name.tar $(OUT) || exit; done
ifneq ($(filter docker,$(SUITES)),)
	@../scripts/setup/debian.sh patchelf
	@images/docker.sh $(OUT)/docker.tar
endif
ifneq ($(filter in-situ,$(SUITES)),)
	@../examples/in-situ/build.sh $(ARCH) $(OUT)/images
endif
ifneq ($(filter secure,$(SUITES)),)
	@../scripts/setup/debian.sh age
	@../examples/secure/build.sh $(OUT)/images/secure.tar
endif

e2e: images
	$(GO_TEST) $(SUITES:%=./e2e/%)

command:
	@cd .. && go build -ldflags=-w -o build/amd64/bin/ ./runtime-shim/cmd/skerry && update build/amd64/bin/skerry bin/skerry

kernels: programs command
	@images/small-node.sh $(ARCH) $(OUT) small
	$(GO_TEST) ./e2e/kernels

guest-node: programs modules command
	@images/small-node.sh $(ARCH) $(OUT) guest

guests: guest-node
	$(GO_TEST) ./e2e/guests

vmx: guest-node
	@../scripts/setup/debian.sh bochs bochs-term bochsbios vgabios isolinux syslinux-common xorriso
	@images/bochs-disc.sh $(OUT)
	$(GO_TEST) ./e2e/vmx

full:
	@./full.sh $(SHARDS)

# The peer of palacios is for x86-64.
bench: IMAGES = $(filter-out $(if $(filter arm64,$(ARCH)),qemu),$(file <bench/images))
bench: images
	$(GO_TEST) ./bench

lint:
	clang-format --dry-run --Werror $$(sources '*.[ch]')
