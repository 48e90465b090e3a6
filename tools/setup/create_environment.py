"""`create_environment.py PREFIX SUBDIR PACKAGES...` installs from conda-forge with rattler."""

import asyncio
import sys

import rattler


async def main(prefix: str, subdir: str, *packages: str) -> None:
    """Solves, and installs."""
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(
        ["conda-forge"], packages, platforms=[subdir, "noarch"], virtual_packages=machine
    )
    await rattler.install(records, prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
