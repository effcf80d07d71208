#!/bin/bash
# Pipelines, substitutions, jobs and traps.
set -u

seq 20000 | sort --reverse | gzip | gzip --decompress | grep 7 | sed 's/7/0/' | mawk '{ sum += $1 } END { print "sum", sum }'

yes | head --lines 1
echo "broken pipe ${PIPESTATUS[*]}"

echo "common $(comm -12 <(seq 1 5) <(seq 4 9) | paste --serial --delimiters ,)"
echo "parallel $(seq 6 | xargs --max-procs 3 --max-args 1 expr 10 '*' | sort | paste --serial --delimiters ,)"

coproc sed --unbuffered 's/^/coprocess /'
echo answers >&"${COPROC[1]}"
head --lines 1 <&"${COPROC[0]}"

mkfifo fifo
tr '[:lower:]' '[:upper:]' <<<'named pipe' >fifo &
cat fifo

trap 'echo trapped' USR1
(kill -USR1 $$)

timeout 0.2 sleep 600
echo "timeout $?"

set -o monitor
sleep 600 &
kill -STOP $!
wait $! 2>/dev/null
echo "stopped $?"
# Bash reports the end of the job only if that comes before its own.
exec 2>/dev/null
kill -KILL $!
