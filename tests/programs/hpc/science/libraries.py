"""Rank 0 reads every page of its libraries, then the others do. Prints what each step cost."""

import ctypes
import json
import mmap
import re
import sys
import zlib
from pathlib import Path

from mpi4py import MPI

world = MPI.COMM_WORLD


def free_bytes() -> int:
    world.Barrier()
    free = int(Path("/proc/meminfo").read_text().split("MemFree:")[1].split()[0])
    # Linux keeps many MiB more in a list for each CPU, which it refills in batches.
    zones = "" if sys.argv[1] == "kitten" else Path("/proc/zoneinfo").read_text()
    listed = sum(map(int, re.findall(r"count: +(\d+)", zones)))
    world.Barrier()
    return free * 1024 + listed * mmap.PAGESIZE


def read_libraries() -> int:
    total = 0
    for line in Path("/proc/self/maps").read_text().splitlines():
        addresses, access, *_, name = line.split()
        if ".so" in name and access in ("r--p", "r-xp"):
            start, end = (int(address, 16) for address in addresses.split("-"))
            pages = memoryview((ctypes.c_char * (end - start)).from_address(start))
            zlib.crc32(pages[:: mmap.PAGESIZE].tobytes())
            total += end - start
    return total


# Most of its pages are untouched until the first rank reads them.
ctypes.CDLL("libgromacs_mpi.so.7")

before = free_bytes()
size = read_libraries() if world.rank == 0 else 0
after_first = free_bytes()
size = size or read_libraries()
after_all = free_bytes()

sizes = world.gather(size)
if sizes:
    costs = {"firstRank": before - after_first, "otherRanks": after_first - after_all}
    print(json.dumps({"ranks": len(sizes), "libraries": min(sizes), **costs}))
