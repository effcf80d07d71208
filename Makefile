ARCH ?= amd64
export ARCH
OUT := build/$(ARCH)
KDIR := $(abspath $(OUT)/kernel/kdir)

ifeq ($(ARCH),amd64)
CROSS_COMPILE :=
else ifeq ($(ARCH),arm64)
CROSS_COMPILE := aarch64-linux-gnu-
# What secure guests need
SECURE := monitor attest
else
$(error Skerry has no port to $(ARCH); use ARCH=amd64 or ARCH=arm64)
endif
CC := $(CROSS_COMPILE)gcc
LOADER = $(MAKE) -C kernel/loader KDIR=$(KDIR) CROSS_COMPILE=$(CROSS_COMPILE)
XEMEM = $(MAKE) -C kernel/xemem/module KDIR=$(KDIR) CROSS_COMPILE=$(CROSS_COMPILE)
ATTEST = $(MAKE) -C kernel/attest KDIR=$(KDIR) CROSS_COMPILE=$(CROSS_COMPILE)
LIBRARY = $(MAKE) -C kernel/xemem/library CC=$(CC)
PROXY = $(MAKE) -C kernel/proxy CC=$(CC)

# Every recipe sees the pinned tools.
SHELL := $(CURDIR)/scripts/shell.sh
MAKEFLAGS += --no-print-directory
# Each step uses all the cores, and knows by itself when it has nothing to do.
.NOTPARALLEL:

PROGRAMS := containerd runc cni nerdctl
COMMANDS := ./distro/cmd/... ./runtime-shim/cmd/... ./device-plugin/cmd/... ./rootfs/cmd/...
KERNELS := linux loader xemem proxy cokernel $(SECURE)
PARTS := $(KERNELS) base $(PROGRAMS) kubelet commands devices guest-root images
LINTERS := lint-go lint-rust lint-c lint-scripts lint-chart lint-tests
.PHONY: help setup metrics-server build demo demo-in-situ lint unit test test-full bench clean kernels test-parts $(PARTS) $(LINTERS)

help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 12

setup: ## Install the packages and pinned tools (Debian 12; root or sudo)
	@scripts/setup.sh

build: setup $(PARTS) $(OUT)/runc-wrapper ## Build bin/skerry and the node image (ARCH=amd64 or arm64)
	@say "Assembling $(OUT)/node.img"
	@distro/image/assemble.sh $(OUT) $(OUT)/node.img

demo: build ## Boot an emulated cluster, run the example pod, print its log
	@scripts/demo.sh

demo-in-situ: build ## Likewise run a solver and its analytics, and write build/in-situ.png
	@scripts/demo-in-situ.sh

metrics-server: setup ## Build what 'skerry dev up --metrics' needs
	@distro/programs/build.sh $@ amd64 build/$@

lint: setup $(LINTERS) ## Run the formatters' checks and the linters

unit: setup ## Run the tests that need no emulator
	cargo test --workspace --locked
	hypervisor/devices/check.sh test
	go test ./...
	$(LIBRARY) test OUT=$(abspath $(OUT))
	$(MAKE) -C kernel/xemem/python test

test: lint unit test-parts ## Run lint, unit and the end-to-end tests, as CI does
	$(MAKE) -C tests e2e
	hypervisor/devices/check.sh lint arm64
	$(MAKE) lint-c kernels ARCH=arm64
	$(MAKE) -C tests kernels ARCH=arm64

test-full: setup ## Run the long suites; SHARDS="NAME..." picks some
	tests/full.sh $(SHARDS)

bench: test-parts ## Compare kitten with runc on default and on tuned Linux
	$(MAKE) -C tests bench

clean: ## Delete this checkout's outputs, but not the shared cache
	rm -rf bin build

# The parts of a node

linux:
	@distro/kernel/build.sh $(ARCH) $(OUT)/kernel

base:
	@distro/image/base.sh $(ARCH) $(OUT)/base

$(PROGRAMS):
	@distro/programs/build.sh $@ $(ARCH) $(OUT)/programs/$@

# The kubelet and kube-proxy. conda-forge has them for amd64 only, and building them takes minutes.
kubelet:
ifeq ($(ARCH),amd64)
	@mkdir -p $(OUT)/programs/kubelet && ln -sf "$$SKERRY_CACHE"/bin/{kubelet,kube-proxy} $(OUT)/programs/kubelet
else
	@distro/programs/build.sh $@ $(ARCH) $(OUT)/programs/$@
endif

commands:
	@GOARCH=$(ARCH) with_progress "Building the Go commands" go build -v -ldflags=-w -o $(OUT)/bin/ $(COMMANDS)
	@go build -ldflags=-w -o build/amd64/bin/ ./runtime-shim/cmd/skerry
	@update build/amd64/bin/skerry bin/skerry

loader: linux
	@with_progress "Building skerry.ko" $(LOADER) OUT=$(abspath $(OUT))

xemem: loader
	@with_progress "Building xemem.ko" $(XEMEM) OUT=$(abspath $(OUT))
	@with_progress "Building libxpmem" $(LIBRARY) OUT=$(abspath $(OUT))

proxy:
	@with_progress "Building the proxy" $(PROXY) OUT=$(abspath $(OUT))

cokernel:
	@with_progress "Building the co-kernel" kernel/cokernel/build.sh $(ARCH) $(OUT)/cokernel.img

monitor: linux
	@with_progress "Building the monitor" hypervisor/monitor/build.sh $(OUT)/monitor.bin
	@hypervisor/monitor/join.sh $(OUT)/monitor.bin $(OUT)/kernel/vmlinuz $(OUT)/monitor.img

attest: linux
	@with_progress "Building attest.ko" $(ATTEST) OUT=$(abspath $(OUT))

devices:
	@with_progress "Building the back ends" hypervisor/devices/build.sh $(ARCH) $(OUT)/devices

guest-root: commands runc xemem $(filter attest,$(SECURE))
	@rootfs/build.sh $(ARCH) $(OUT)/bin/agent $(OUT)/programs/runc/runc $(OUT)/guest-root.img \
		$(OUT)/skerry.ko $(OUT)/xemem.ko $(if $(SECURE),$(OUT)/attest.ko)
ifdef SECURE
	@go run ./rootfs/seal $(OUT)/kernel/vmlinuz $(OUT)/guest-root.img $(OUT)/measurement.json
endif

# The archives in build/ hold every architecture that has been built.
images: commands $(OUT)/pause $(OUT)/pi
	@scripts/container-image.sh skerry.local/pause:1 $(OUT)/pause $(OUT)/pause.tar
	@scripts/container-image.sh skerry.local/pi:1 $(OUT)/pi $(OUT)/pi.tar
	@scripts/container-image.sh skerry.local/pi:1 build/*/pi build/pi.tar
	@scripts/container-image.sh skerry.local/device-plugin:dev build/*/bin/skerry-device-plugin build/device-plugin.tar

$(OUT)/pause: distro/image/pause.c
$(OUT)/runc-wrapper: distro/image/runc.c
$(OUT)/pause $(OUT)/runc-wrapper:
	$(CC) -static -s -Os -Wall -Wextra -Werror -o $@ $<

$(OUT)/pi: examples/pi/pi.c
	$(CC) -fopenmp -O2 -Wall -Wextra -Werror -o $@ $<

# All that runs below user space, and the variants with which tests see it fail well.
kernels: setup $(KERNELS)
	@with_progress "Building the co-kernel with fault injection" \
		kernel/cokernel/build.sh $(ARCH) $(OUT)/cokernel-faults.img faults
	@with_progress "Building a skerry.ko of another ABI version" \
		$(LOADER) OUT=$(abspath $(OUT))/other-abi ABI_VERSION=999

test-parts: build kernels

# The linters

lint-go:
	@distro/programs/build.sh golangci-lint amd64 build/golangci-lint
	build/golangci-lint/golangci-lint run

lint-rust:
	kernel/cokernel/lint.sh
	hypervisor/devices/check.sh lint

lint-c: linux
	$(LOADER) lint OUT=$(abspath $(OUT))/lint
	$(XEMEM) lint OUT=$(abspath $(OUT))/lint
	$(if $(SECURE),$(ATTEST) lint OUT=$(abspath $(OUT))/lint)
	$(LIBRARY) lint OUT=$(abspath $(OUT))/lint
	$(PROXY) lint OUT=$(abspath $(OUT))/lint
	clang-format --dry-run --Werror --style=file:tests/programs/.clang-format distro/image/*.c examples/*/*.c

lint-scripts:
	shellcheck --external-sources .ci/run $$(sources '*.sh')
	ruff check --no-cache $$(sources '*.py')
	ruff format --no-cache --check $$(sources '*.py')
	$(MAKE) -C kernel/xemem/python lint

lint-chart:
	helm lint --strict helm/skerry

lint-tests:
	$(MAKE) -C tests lint
