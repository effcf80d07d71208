"""Uses each way in which mpi4py's ranks exchange data. Rank 0 prints what arrived."""

import zlib
from array import array

from mpi4py import MPI

world = MPI.COMM_WORLD
following = (world.rank + 1) % world.size
preceding = (world.rank - 1) % world.size


def report(name: str, value: object) -> None:
    values = world.gather(value)
    if world.rank == 0:
        print(name, values)


def large_message() -> bool:
    """Open MPI copies a message of this size straight from the other process."""

    def payload(rank: int) -> bytes:
        return bytes(range(rank, rank + 251)) * 16384

    received = bytearray(len(payload(preceding)))
    world.Sendrecv(payload(world.rank), following, recvbuf=received, source=preceding)
    return received == payload(preceding)


def one_sided() -> int:
    window = MPI.Win.Allocate(8, comm=world)
    window.Fence()
    window.Put(array("q", [100 + world.rank]), following)
    window.Fence()
    value = int(memoryview(window.tomemory()).cast("q")[0])
    window.Free()
    return value


def shared_file() -> int:
    file = MPI.File.Open(world, "ranks.bin", MPI.MODE_CREATE | MPI.MODE_WRONLY)
    file.Write_at_all(4096 * world.rank, bytes([world.rank + 1]) * 4096)
    file.Close()
    world.Barrier()
    with open("ranks.bin", "rb") as written:
        return zlib.crc32(written.read())


report("object", world.sendrecv({"from": world.rank}, following, source=preceding))
report("sum", world.allreduce(world.rank + 1))
report("large message", large_message())
report("one-sided", one_sided())
report("file", shared_file())
