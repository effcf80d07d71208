# shellcheck shell=bash
# Helpers for the build scripts.

set -euo pipefail
shopt -s inherit_errexit
# shellcheck source=scripts/env.sh
. "$(dirname "${BASH_SOURCE[0]}")/env.sh"

say() {
	echo "==> $*" >&2
}

die() {
	echo "error: $*" >&2
	exit 1
}

# content_key FILE... prints a short hash of the files' contents; - is stdin.
content_key() {
	cat "$@" | sha256sum | cut -c1-16
}

# dev ARGUMENT... shows a command of the emulated cluster, and runs it.
dev() {
	say "bin/skerry dev $*"
	bin/skerry dev "$@"
}

# lock PATH holds PATH.lock until the script ends: checkouts share the cache.
lock() {
	local fd
	mkdir -p "$(dirname "$1")"
	exec {fd}>"$1.lock"
	flock --nonblock "$fd" && return
	say "Waiting for another build to release $1"
	flock "$fd"
}

# with_progress TITLE COMMAND... runs a long command quietly. It shows the
# command's latest line every 20 seconds, and its last lines if it fails.
with_progress() {
	local title=$1 log ticker ticks=0 status=0 start=$SECONDS
	shift
	say "$title"
	log=$(mktemp)
	(
		while sleep 1 && kill -0 $$ 2>/dev/null; do
			if (((++ticks) % 20 == 0)); then
				echo "    $((SECONDS - start))s: $(tail -n 1 "$log" | cut -c1-100)"
			fi
		done
	) >&2 &
	ticker=$!
	"$@" >"$log" 2>&1 </dev/null || status=$?
	kill "$ticker"
	wait "$ticker" 2>/dev/null || true
	if ((status != 0)); then
		tail -n 40 "$log" >&2
		die "$title failed; the whole output is in $log"
	fi
	rm "$log"
}

# cached DIR COMMAND... runs COMMAND with an empty folder as its last argument,
# and renames that folder to DIR on success. It does nothing if DIR exists.
cached() {
	local dir=$1
	shift
	[[ -d $dir ]] && return
	(
		lock "$dir"
		[[ -d $dir ]] && exit
		rm -rf "$dir.partial"
		mkdir "$dir.partial"
		"$@" "$dir.partial"
		mv "$dir.partial" "$dir"
	)
}

# update FROM TO copies a file, but keeps TO's time stamp if nothing changed.
update() {
	cmp -s "$1" "$2" && return
	mkdir -p "$(dirname "$2")"
	cp "$1" "$2.new"
	mv "$2.new" "$2"
}

# debian_mirror SUITE prints the mirror from which apt gets a suite, if any.
debian_mirror() {
	# shellcheck disable=SC2016 # apt expands this, not the shell
	apt-get indextargets --format '$(REPO_URI)' "Codename: $1" 'Created-By: Packages' | sed -n 1p
}

# tool_prefix ARCH prints what precedes "gcc" in the name of its compiler.
tool_prefix() {
	case $1 in
	amd64) ;;
	arm64) echo aarch64-linux-gnu- ;;
	*) die "Skerry has no port to $1; use amd64 or arm64" ;;
	esac
}

# unpack_debian ARCH PACKAGE,... DIR [SUITE] unpacks packages and their dependencies.
# It runs none of their scripts, so it needs neither a chroot nor that CPU.
unpack_debian() {
	local mirror suite=${4:-bookworm}
	mirror=$(debian_mirror bookworm)
	[[ -n $mirror ]] || die "apt has no package list for Debian 12; run 'sudo apt-get update'"
	with_progress "Unpacking $2 for $1" \
		mmdebstrap --mode=chrootless --variant=extract --architectures="$1" \
		--include="$2" "$suite" "$3" "deb $mirror $suite main"
}

# link_folder FOLDER LINK makes a folder of the cache appear among the outputs.
link_folder() {
	mkdir -p "$(dirname "$2")"
	ln -sfn "$1" "$2"
}

# write_squashfs FOLDER IMAGE leaves the image uncompressed, because an emulated
# CPU reads faster than it decompresses.
write_squashfs() {
	mksquashfs "$1" "$2" -noappend -quiet -no-progress -all-root -root-mode 755 -no-xattrs \
		-comp xz -noI -noD -noF -no-fragments -no-duplicates
}
