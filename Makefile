ARCH ?= amd64
export ARCH
OUT := build/$(ARCH)
KDIR := $(abspath $(OUT)/kernel/kdir)

ifneq ($(ARCH),amd64)
$(error this version of Skerry has no $(ARCH) node; use ARCH=amd64)
endif

# Every recipe sees the pinned tools.
SHELL := $(CURDIR)/scripts/shell.sh
MAKEFLAGS += --no-print-directory
# Each step uses all the cores, and knows by itself when it has nothing to do.
.NOTPARALLEL:

PROGRAMS := containerd runc cni nerdctl
COMMANDS := ./distro/cmd/... ./runtime-shim/cmd/... ./device-plugin/cmd/...
PARTS := linux base $(PROGRAMS) commands loader proxy cokernel images
LINTERS := lint-go lint-rust lint-c lint-scripts lint-chart lint-tests
.PHONY: help setup build demo lint unit test test-full bench clean test-parts $(PARTS) $(LINTERS)

help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 12

setup: ## Install the packages and pinned tools (Debian 12; root or sudo)
	@scripts/setup.sh

build: setup $(PARTS) ## Build bin/skerry and the node image
	@say "Assembling $(OUT)/node.img"
	@distro/image/assemble.sh $(OUT) $(OUT)/node.img

demo: build ## Boot an emulated cluster, run the example pod, print its log
	@scripts/demo.sh

lint: setup $(LINTERS) ## Run the formatters' checks and the linters

unit: setup ## Run the tests that need no emulator
	cargo test --workspace --locked
	go test ./...

test: lint unit test-parts ## Run lint, unit and the end-to-end tests, as CI does
	$(MAKE) -C tests e2e

test-full: test-parts ## Run the long suites
	$(MAKE) -C tests full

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

commands:
	@GOARCH=$(ARCH) with_progress "Building the Go commands" go build -v -ldflags=-w -o $(OUT)/bin/ $(COMMANDS)
	@update $(OUT)/bin/skerry bin/skerry

loader: linux
	@with_progress "Building skerry.ko" $(MAKE) -C kernel/loader KDIR=$(KDIR) OUT=$(abspath $(OUT))

proxy:
	@with_progress "Building the proxy" $(MAKE) -C kernel/proxy OUT=$(abspath $(OUT))

cokernel:
	@with_progress "Building the co-kernel" kernel/cokernel/build.sh $(ARCH) $(OUT)/cokernel.img

images: commands $(OUT)/pause $(OUT)/pi
	@scripts/container-image.sh skerry.local/device-plugin:dev $(OUT)/bin/skerry-device-plugin $(OUT)/device-plugin.tar
	@scripts/container-image.sh skerry.local/pause:1 $(OUT)/pause $(OUT)/pause.tar
	@scripts/container-image.sh skerry.local/pi:1 $(OUT)/pi $(OUT)/pi.tar

$(OUT)/pause: distro/image/pause.c
	musl-gcc -static -Os -Wall -Wextra -Werror -o $@ $<

$(OUT)/pi: examples/pi/pi.c
	gcc -fopenmp -O2 -Wall -Wextra -Werror -o $@ $<

# What the tests put on a node to see it fail well.
test-parts: build
	@with_progress "Building the co-kernel with fault injection" \
		kernel/cokernel/build.sh $(ARCH) $(OUT)/cokernel-faults.img faults
	@with_progress "Building a skerry.ko of another ABI version" \
		$(MAKE) -C kernel/loader KDIR=$(KDIR) OUT=$(abspath $(OUT))/other-abi ABI_VERSION=999

# The linters

lint-go:
	@distro/programs/build.sh golangci-lint amd64 build/golangci-lint
	build/golangci-lint/golangci-lint run

lint-rust:
	kernel/cokernel/lint.sh

lint-c: linux
	$(MAKE) -C kernel/loader lint KDIR=$(KDIR) OUT=$(abspath $(OUT))/lint
	$(MAKE) -C kernel/proxy lint OUT=$(abspath $(OUT))/lint
	clang-format --dry-run --Werror --style=file:tests/programs/.clang-format distro/image/*.c examples/*/*.c

lint-scripts:
	shellcheck --external-sources .ci/run $$(sources '*.sh')
	ruff check --no-cache $$(sources '*.py')
	ruff format --no-cache --check $$(sources '*.py')

lint-chart:
	helm lint --strict helm/skerry

lint-tests:
	$(MAKE) -C tests lint
