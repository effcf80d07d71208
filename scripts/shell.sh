#!/bin/bash
# Make's shell: runs "-c RECIPE" with the pinned tools and the helpers of lib.sh.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

# sources PATTERN lists the checkout's own files of one kind.
sources() {
	find . \( -name .git -o -name build -o -name target \) -prune -o -type f -name "$1" -print
}

eval "$2"
