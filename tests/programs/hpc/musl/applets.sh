#!/bin/sh
# What an entry point does with BusyBox.
set -u

grep -q musl /proc/self/maps && echo "musl on $(nproc) cores"
seq 20000 | sort -r | gzip | gunzip | grep 7 | sed 's/7/0/' | awk '{ sum += $1 } END { print "sum", sum }'

mkdir from to
for name in a b c; do
	echo "$name" >"from/$name" &
done
wait
tar -C from -czf - . | tar -C to -xzf -
find to -type f -exec grep -l . {} \; | sort | xargs cat

trap 'echo trapped' USR1
(kill -USR1 $$)

timeout 1 sleep 600 2>/dev/null
echo "timeout $?"
