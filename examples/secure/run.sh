#!/bin/bash
# Usage: run.sh IMAGE.tar INPUT RESULT
# Has a secure VM on the emulated node average the numbers in INPUT. The node sees neither those nor the result.
# It needs age, and a node from "skerry dev up --arch arm64".

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../../scripts/lib.sh"

(($# == 3)) || die "usage: $0 IMAGE.tar INPUT RESULT"
command -v age >/dev/null || die "age is missing; install Debian's package of that name"
archive=$1 input=$2 result=$3
[[ -r $input ]] || die "cannot read $input; give a file with a number on each line"
skerry=$SKERRY_ROOT/bin/skerry
job=(skerry.local/secure:1 /job.sh)
work=$(mktemp --directory)
trap 'rm -rf "$work"' EXIT

"$skerry" policy --archive "$archive" --allow stdin,logs "${job[@]}" >"$work/policy.json"
"$skerry" dev load "$archive" >&2
mkfifo "$work"/{to,from}
"$skerry" dev run --rm --interactive --runtime io.containerd.hafnium.v2 --memory 256m --net none \
	--annotation "skerry.io/policy=$(<"$work/policy.json")" "${job[@]}" <"$work/to" >"$work/from" &
exec {to}>"$work/to" {from}<"$work/from"

# The guest gets nothing before it has proved what it runs, and which key is its own.
nonce=$(od -A n -N 16 -t x8 /dev/urandom | tr -d ' ')
echo "$nonce" >&"$to"
read -r report <&"$from" || die "the guest has sent no report"
guest_key=$("$skerry" verify - --nonce "$nonce" --policy "$work/policy.json" \
	--measurement "$SKERRY_ROOT/build/arm64/measurement.json" --allow-development-key <<<"$report")

send() {
	age --encrypt "$@" | base64 -w 0 >&"$to"
	echo >&"$to"
}
# Even the public half of the data key stays secret, so only the guest can make a result that opens with it.
age-keygen -o "$work/data.key" 2>/dev/null
send --recipient "$guest_key" "$work/data.key"
send --identity "$work/data.key" "$input"
read -r answer <&"$from" || die "the guest has sent no result"
base64 -d <<<"$answer" | age --decrypt --identity "$work/data.key" --output "$result"
exec {to}>&-
wait $!
