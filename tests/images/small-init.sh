#!/bin/sh
# The first process of the small node: the modules, the pool and the door, but no container runtime.
# With the boot argument alone="COMMAND" it needs neither a disk nor a network, and runs that in place of the door.
set -eu
trap 'echo "init: boot failed"' EXIT
export PATH=/usr/sbin:/usr/bin:/sbin:/bin

mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount -t tmpfs tmpfs /run
mkdir -p /dev/.skerry /dev/pts /dev/shm
mount -t tmpfs tmpfs /dev/shm
mount -t devpts -o ptmxmode=0666 devpts /dev/pts
echo 1048576 >/proc/sys/vm/max_map_count

insmod /usr/lib/skerry/skerry.ko
insmod /usr/lib/skerry/xemem.ko
skerry pool reserve --cores 2 --memory "${pool_memory:-1GiB}"

if [ -n "${alone:-}" ]; then
	status=0
	$alone || status=$?
	echo "init: the command ended with $status"
	# Linux would panic without a first process.
	exec sleep 1000000
fi

mount -t ext4 /dev/vdb /var
mkdir -p /var/tmp
chmod 1777 /var/tmp
# On a disk, so that O_DIRECT really pins.
mount --bind /var/tmp /tmp

ip link set lo up
ip link set eth0 up
ip address add "$(sed -n 's/^ *address: //p' /var/config/node.yaml)" dev eth0

echo "init: the node is ready"
exec door /var/config/door.token
