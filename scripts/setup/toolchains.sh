#!/bin/bash
# Installs the pinned tools from conda-forge into the cache, and links their
# commands into the folder that env.sh puts on PATH.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../lib.sh"

tools=$SKERRY_CACHE/tools

# Debian does not package micromamba. The conda project's py-rattler, which is
# on PyPI, can install it from conda-forge.
bootstrap_micromamba() {
	/usr/bin/python3 -m venv "$1/venv" &&
		"$1/venv/bin/pip" install py-rattler==0.30.0 &&
		"$1/venv/bin/python" "$SKERRY_ROOT/scripts/setup/get_micromamba.py" "$1/env"
}

micromamba_path() {
	command -v micromamba && return
	cached "$tools/micromamba" with_progress "Installing micromamba (or put your own on PATH)" \
		bootstrap_micromamba
	echo "$tools/micromamba/env/bin/micromamba"
}

# provide "COMMAND..." PACKAGE... installs conda-forge packages for their commands.
provide() {
	local commands=$1 prefix installer command
	shift
	prefix=$tools/${1%%=*}-$(content_key - <<<"$*")
	# An environment records its own path, so it cannot be renamed into place.
	if [[ ! -e $prefix/complete ]]; then
		installer=$(micromamba_path)
		rm -rf "$prefix"
		with_progress "Installing $*" "$installer" create --yes --prefix "$prefix" \
			--root-prefix "$tools/conda" --override-channels --channel conda-forge "$@"
		touch "$prefix/complete"
	fi
	for command in $commands; do
		ln -sfn "$prefix/bin/$command" "$SKERRY_CACHE/bin/$command"
	done
}

# From 1.21 on, Go can fetch the release that go.mod names.
has_suitable_go() {
	local found
	found=$(GOTOOLCHAIN=local go env GOVERSION 2>/dev/null) || return
	dpkg --compare-versions "${found#go}" ge 1.21
}

lock "$tools"
mkdir -p "$tools" "$SKERRY_CACHE/bin"
provide "cargo cargo-clippy cargo-fmt clippy-driver rustc rustdoc rustfmt" \
	rust=1.94.0 rust-src=1.94.0 rust-std-aarch64-unknown-linux-gnu=1.94.0
provide "kube-apiserver kube-controller-manager kube-scheduler kube-proxy kubelet kubectl etcd helm" \
	kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16 kubernetes-helm=4.2.0
provide coredns coredns=1.8.4
provide ruff ruff=0.16.9
# The Python package's tests use this environment's Python too.
provide mypy mypy=2.3.0 python=3.11.17 numpy=2.4.6 pillow=12.3.0
has_suitable_go || provide "go gofmt" go-nocgo=1.26.3
