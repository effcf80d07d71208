"""Each rank computes without a system call, from "ready" until SIGUSR1."""

import signal

from mpi4py import MPI

world = MPI.COMM_WORLD
stops: list[int] = []
signal.signal(signal.SIGUSR1, lambda number, _: stops.append(number))

world.Barrier()
if world.rank == 0:
    print("ready", flush=True)

state = 1
while not stops:
    state = state * 48271 % 2147483647

stopped = world.allreduce(1)
if world.rank == 0:
    print(stopped, "ranks stopped")
