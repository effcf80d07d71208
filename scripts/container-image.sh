#!/bin/bash
# Usage: container-image.sh NAME:TAG PROGRAM... OUT.tar
# Writes an OCI archive with one image for each PROGRAM's architecture. The
# program is the entry point, placed in / with the shared libraries that it
# needs. The same inputs give the same bytes.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

name=$1
programs=("${@:2:$#-2}")
out=${!#}
work=$(mktemp --directory)
trap 'rm -rf "$work"' EXIT
layout=$work/layout
oci=application/vnd.oci.image

pack() {
	tar --create --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner --mode=a+rX,go-w "$@"
}

architecture_of() {
	case $(LC_ALL=C readelf --file-header "$1") in
	*X86-64*) echo amd64 ;;
	*AArch64*) echo arm64 ;;
	*) die "$1 is not a program for amd64 or arm64" ;;
	esac
}

# add_libraries ELF ARCH ROOT copies what ELF needs from the compiler's libraries.
add_libraries() {
	local path source
	for path in $(LC_ALL=C readelf --program-headers --dynamic --wide "$1" |
		sed -n 's|.*interpreter: \(.*\)]|\1|p; s|.*(NEEDED).*\[\(.*\)]|/lib/\1|p'); do
		# The node mounts libxpmem in the containers that may use it.
		[[ -e $3$path || $path == /lib/libxpmem.so.0 ]] && continue
		source=$("$(tool_prefix "$2")gcc" -print-file-name="$(basename "$path")")
		install -D "$source" "$3$path"
		add_libraries "$source" "$2" "$3"
	done
}

# store MEDIA-TYPE keeps stdin as a blob, and prints the fields of its descriptor.
store() {
	local incoming hash
	incoming=$(mktemp --tmpdir="$work")
	hash=$(tee "$incoming" | sha256sum | cut -d' ' -f1)
	echo "\"mediaType\": \"$oci.$1\", \"size\": $(wc -c <"$incoming"), \"digest\": \"sha256:$hash\""
	mv "$incoming" "$layout/blobs/sha256/$hash"
}

# store_image PROGRAM prints the descriptor of its image.
store_image() {
	local arch root platform layer config manifest
	arch=$(architecture_of "$1")
	root=$work/$arch
	platform="\"architecture\": \"$arch\", \"os\": \"linux\""
	install -D "$1" "$root/$(basename "$1")"
	add_libraries "$1" "$arch" "$root"
	layer=$(pack --directory "$root" . | store layer.v1.tar)
	config=$(store config.v1+json <<<"{$platform, \"config\": {\"Entrypoint\": [\"/$(basename "$1")\"]},
		\"rootfs\": {\"type\": \"layers\", \"diff_ids\": [${layer##* }]}}")
	manifest=$(store manifest.v1+json <<<"{\"schemaVersion\": 2, \"mediaType\": \"$oci.manifest.v1+json\",
		\"config\": {$config}, \"layers\": [{$layer}]}")
	echo "{$manifest, \"platform\": {$platform}}"
}

mkdir -p "$layout/blobs/sha256"
images=""
for program in "${programs[@]}"; do
	images+=${images:+, }$(store_image "$program")
done
index=$(store index.v1+json <<<"{\"schemaVersion\": 2, \"mediaType\": \"$oci.index.v1+json\", \"manifests\": [$images]}")
echo "{\"schemaVersion\": 2, \"manifests\": [{$index,
	\"annotations\": {\"org.opencontainers.image.ref.name\": \"$name\"}}]}" >"$layout/index.json"
echo '{"imageLayoutVersion": "1.0.0"}' >"$layout/oci-layout"
pack --file "$work/image.tar" --directory "$layout" oci-layout index.json blobs
update "$work/image.tar" "$out"
