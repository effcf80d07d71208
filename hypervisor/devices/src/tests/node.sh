#!/usr/bin/env bash
# Usage: node.sh FOLDER COMMAND...
# Plays the shim, in a mount namespace of its own: makes a share in FOLDER, starts COMMAND in new
# namespaces, and adds a volume once COMMAND has printed "confined".
set -euo pipefail
mount -t tmpfs -o size=4m node "$1"
cd "$1"
shift
mkdir -p share sources/{volume,sealed,late}
echo secret >outside
echo text | tee sources/{volume,sealed,late}/file >/dev/null
ln -s "$PWD" sources/volume/absolute
ln -s ../.. sources/volume/relative

mount -t tmpfs -o size=1m share share
mount --make-shared share
mkdir share/{volume,sealed,late}
mount --bind sources/volume share/volume
mount --bind -o ro sources/sealed share/sealed

TMPDIR=$PWD unshare --map-root-user --mount --propagation unchanged --pid --kill-child --net "$@" | {
    grep --quiet confined
    mount --bind sources/late share/late
    cat
}
