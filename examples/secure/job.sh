#!/bin/sh
# The guest's side of run.sh. The node carries its input and output, which are public or encrypted.
set -eu

# What a secure guest writes to its root stays in its memory.
cd /tmp
read -r nonce
age-keygen -o guest.key 2>/dev/null
/dev/skerry/attest "$nonce" "$(age-keygen -y guest.key)"

receive() {
	read -r line
	echo "$line" | base64 -d | age --decrypt --identity "$1" --output "$2"
}
receive guest.key data.key
receive data.key input

awk '{ sum += $1 } END { print NR " numbers, mean " (NR ? sum / NR : 0) }' input >result
age --encrypt --identity data.key result | base64 -w 0
echo
