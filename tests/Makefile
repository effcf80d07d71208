# The suites that need an emulated node. The top-level Makefile builds that node first.
ARCH ?= amd64
OUT := $(abspath ../build/$(ARCH)/tests)
# RUN selects tests by a regular expression, as in "make -C tests e2e RUN=Signals".
RUN ?= .

SHELL := $(abspath ../scripts/shell.sh)
export ARCH

# One package at a time, because each boots an emulator.
GO_TEST := go test -v -p 1 -count 1 -run '$(RUN)'

.PHONY: images e2e full bench lint
.NOTPARALLEL:

images:
	@with_progress "Building the test programs" $(MAKE) -C programs -j"$$(nproc)" OUT=$(OUT)
	@images/build.sh $(ARCH) $(OUT)

e2e: images
	$(GO_TEST) -timeout 20m -tags e2e ./e2e/...

full: images
	$(GO_TEST) -timeout 60m -tags e2e,full ./e2e/...

bench: images
	$(GO_TEST) -timeout 20m -tags e2e ./bench

lint:
	clang-format --dry-run --Werror $$(sources '*.[ch]')
