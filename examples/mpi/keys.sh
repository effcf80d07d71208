#!/bin/sh
# Prints the Secret that job.yaml needs, with new keys.
set -eu
keys=$(mktemp -d)
trap 'rm -r "$keys"' EXIT
ssh-keygen -q -t ed25519 -N '' -C worker -f "$keys/host"
ssh-keygen -q -t ed25519 -N '' -C launcher -f "$keys/user"

encode() { base64 | tr -d '\n'; }

cat <<EOF
apiVersion: v1
kind: Secret
metadata:
  name: mpi-keys
data:
  host_key: $(encode <"$keys/host")
  known_hosts: $(echo "* $(cat "$keys/host.pub")" | encode)
  user_key: $(encode <"$keys/user")
  authorized_keys: $(encode <"$keys/user.pub")
EOF
