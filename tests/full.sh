#!/bin/bash
# Usage: full.sh [SHARD...]
# Runs the long suites. With no shard named, it runs those that have not yet passed on these very
# sources, so an interrupted run resumes. A named shard always runs.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../scripts/lib.sh"
cd "$SKERRY_ROOT"

shards=(amd64-{containers,pods,cycles} arm64-{kernels,containers,pods,cycles,stock} mixed)
shards+=(amd64-{posix,cpython,cpython-spawn,stress-ng} arm64-posix)
shards+=({amd64,arm64}-{hpc,xemem} amd64-{in-situ,docker})
shards+=({amd64,arm64}-{kubectl,nodes,topology})
shards+=({amd64,arm64}-{guests,palacios-{containers,pods,kubectl,hpc,nodes,xemem}} amd64-{palacios-in-situ,vmx,agent})
shards+=(arm64-{secure,hafnium-{containers,pods,kubectl,hpc}})
# A pass must be that of a whole suite.
unset CASES
of_vms='^Test(Palacios|Hafnium)'

suite() {
	make test-parts ARCH="$1"
	make -C tests e2e ARCH="$1" TAGS=e2e,full SUITES="$2" SKIP="$of_vms" "${@:3}"
}

# guest_node ARCH TARGET builds what the small node needs to host a guest, and runs a suite on it.
guest_node() {
	make kernels devices guest-root "build/$1/pause" ARCH="$1"
	make -C tests "$2" ARCH="$1" TAGS=e2e,full
}

run_shard() {
	local arch=${1%%-*}
	case $1 in
	*-palacios-* | *-hafnium-*)
		local class
		class=$(cut -d- -f2 <<<"$1")
		[[ $1 != *-kubectl ]] || make metrics-server
		suite "$arch" "${1#*-"$class"-}" RUN="^Test${class^}" SKIP= TIMEOUT=2h
		;;
	*-agent)
		make base runc
		go test -count 1 -tags e2e ./rootfs/service
		;;
	*-guests | *-vmx) guest_node "$arch" "${1#*-}" ;;
	*-containers) suite "$arch" containers SKIP="HundredCycles|$of_vms" ;;
	*-cycles) suite "$arch" containers RUN=HundredCycles ;;
	*-pods | *-stock | *-secure) suite "$arch" "${1#*-}" ;;
	*-hpc) suite "$arch" hpc ;;
	*-nodes | *-topology | *-xemem | *-in-situ | *-docker) suite "$arch" "${1#*-}" ;;
	*-kubectl)
		make metrics-server
		suite "$arch" kubectl
		;;
	*-posix) suite "$arch" outside RUN=TestPOSIX IMAGES=posix ;;
	*-cpython) suite "$arch" outside RUN=TestCPython IMAGES=cpython TIMEOUT=3h ;;
	*-cpython-spawn) suite "$arch" outside RUN=TestSpawning IMAGES=cpython TIMEOUT=4h ;;
	*-stress-ng) suite "$arch" outside RUN=TestStressNG IMAGES=stress-ng ;;
	*-kernels)
		make kernels ARCH="$arch"
		make -C tests kernels ARCH="$arch" TAGS=e2e,full
		;;
	mixed)
		make build ARCH=arm64
		suite amd64 mixed
		;;
	esac
}

for shard; do
	[[ " ${shards[*]} " == *" $shard "* ]] || die "there is no shard '$shard'; choose among: ${shards[*]}"
done

key=$(find . \( -name .git -o -name bin -o -name build -o -name target -o -name '*.md' \) -prune -o -type f -print0 |
	sort --zero-terminated | xargs --null sha256sum | content_key -)
passed=build/test-full/$key
mkdir -p "$passed"
failed=()
for shard in "${@:-${shards[@]}}"; do
	if (($# == 0)) && [[ -e $passed/$shard ]]; then
		say "Shard $shard has passed already"
		continue
	fi
	say "Shard $shard"
	rm -f "$passed/$shard"
	# In an "if", the shell would carry on after a failed step of the shard.
	set +e
	(
		set -e
		run_shard "$shard"
		touch "$passed/$shard"
	)
	set -e
	[[ -e $passed/$shard ]] || failed+=("$shard")
done
((${#failed[@]} == 0)) || die "these shards failed: ${failed[*]}"
