#!/usr/bin/env bash
# Usage: join.sh MONITOR LINUX OUT
# Appends Linux's arm64 Image, plain or gzipped, to the monitor. OUT boots wherever that Image would.
set -euo pipefail
if [ $# != 3 ]; then
    echo "Usage: join.sh MONITOR LINUX OUT" >&2
    exit 2
fi
monitor=$1 linux=$2 out=$3

# Where Linux starts, and the offsets of the fields that header.s leaves to be completed.
linux_offset=$((2 << 20))
pe_image_size=144 pe_linux_size=336 pe_linux_file_size=344

joined=$(mktemp "$out.XXXXXX")
trap 'rm -f "$joined"' EXIT

fail() {
    echo "join.sh: $1" >&2
    exit 1
}

# The 32-bit field at an offset.
field() { od -An -tu4 --endian=little -j"$1" -N4 "$joined" 2>/dev/null | tr -d ' '; }

increase() {
    local value=$(($(field "$1") + $2)) bytes
    printf -v bytes '\\x%02x' $((value & 255)) $((value >> 8 & 255)) $((value >> 16 & 255)) $((value >> 24))
    printf '%b' "$bytes" | dd of="$joined" bs=1 seek="$1" conv=notrunc status=none
}

is_monitor() { [ "$(field $(($1 + 328)))" = $((0x6e696c2e)) ]; } # Its third section is ".linux".

cat "$monitor" >"$joined"
if ! is_monitor 0 || [ "$(field $pe_linux_size)" != 0 ]; then
    fail "$monitor is not a bare monitor. Pass the file that build.sh wrote."
fi
truncate --size $linux_offset "$joined"
gzip --decompress --force --stdout <"$linux" >>"$joined"
if [ "$(field $((linux_offset + 56)))" != $((0x644d5241)) ] || is_monitor $linux_offset; then
    fail "$linux is not an arm64 Linux Image. Pass arch/arm64/boot/Image or Image.gz."
fi
truncate --size %4096 "$joined"

length=$(($(stat --format %s "$joined") - linux_offset))
for offset in $pe_image_size $pe_linux_size $pe_linux_file_size; do
    increase "$offset" $length
done
chmod 644 "$joined"
mv "$joined" "$out"
