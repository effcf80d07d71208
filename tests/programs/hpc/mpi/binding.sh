#!/bin/sh
# Prints the cores that hwloc finds, and then the CPUs of each rank that mpirun binds to one of them.
set -eu

echo "$(hwloc-calc --number-of core all) cores"
mpirun --bind-to core hwloc-bind --get >bindings
sort bindings
