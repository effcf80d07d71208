#!/bin/sh
# A noisy neighbour, for an emulated node only. It does what a busy Kubernetes node does: it churns
# cgroups and namespaces, loads modules and drops caches. It stops when /tmp/quiet appears.
set -eu

# MODULE may name the file of another module that is not loaded.
module=${MODULE:-/usr/lib/modules/irqbypass.ko}
[ -e "$module" ] || module=/usr/lib/modules/crc7.ko
rm -f /tmp/quiet
echo ready
until [ -e /tmp/quiet ]; do
	mkdir /sys/fs/cgroup/noise
	sh -c 'echo $$ >/sys/fs/cgroup/noise/cgroup.procs && exec unshare -m -n -i -u true'
	rmdir /sys/fs/cgroup/noise
	insmod "$module"
	rmmod "$(basename "$module" .ko)"
	echo 1 >/proc/sys/vm/drop_caches
done
