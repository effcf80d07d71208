#!/bin/sh
# Prints HPCC's report. Nothing gives mpirun the number of ranks: it must find two cores.
set -eu

cp /workloads/hpccinf.txt .
mpirun hpcc
cat hpccoutf.txt
