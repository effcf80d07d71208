#!/bin/sh
# Prints NetPIPE's table for two ranks: bytes, rate, and seconds one way.
set -eu

mpirun NPopenmpi -n 30 -p 0 -u 1048576 >&2
cat np.out
