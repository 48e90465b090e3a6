"""`create_environment.py PREFIX PACKAGES...` installs conda-forge's packages with rattler."""

import asyncio
import sys

import rattler


async def main(prefix: str, *packages: str) -> None:
    """Solves for this machine, and installs."""
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], packages, virtual_packages=machine)
    await rattler.install(records, prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
