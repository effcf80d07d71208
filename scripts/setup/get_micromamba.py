"""Installs micromamba from conda-forge under the folder given as the argument."""

import asyncio
import sys

import rattler


async def main(prefix):
    records = await rattler.solve(
        ["conda-forge"],
        ["micromamba=2.9.0"],
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, show_progress=False)


asyncio.run(main(sys.argv[1]))
