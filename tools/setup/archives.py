"""Compiles the libraries that Shardwise holds into archives, once for every kind of build."""

from __future__ import annotations

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools.setup import cache, compiler, pip, recipes

_MOST_JOBS = 4  # The large units take about 1 GiB each.
_FLAGS = ["-O2", "-DNDEBUG", "-w", "-fPIC", "-fvisibility=hidden", "-fstack-protector-strong"]
# So that the linker drops what Shardwise does not use.
_SECTIONS = ["-ffunction-sections", "-fdata-sections"]


def folder() -> Path:
    """Returns a folder with a libNAME.a for each archive of recipes.py."""
    sources = pip.sources()
    command = [str(compiler.clang()), *compiler.flags(), *_FLAGS, *_SECTIONS]
    command += [f"-ffile-prefix-map={path}/=" for path in (sources, cache.root())]

    every = recipes.recipes(sources, compiler.machine())
    jobs = [(recipe, unit) for recipe in every for unit in recipe.units()]

    def install(into: cache.Installation) -> None:
        def compile_unit(number: int, job: tuple[recipes.Recipe, list[Path]]) -> Path:
            recipe, files = job
            unit = into.scratch / f"{recipe.archive}{number}{files[0].suffix}"
            unit.write_text("".join(f'#include "{file}"\n' for file in files))
            flags = [*recipe.flags, *(f"-I{sources / path}" for path in recipes.INCLUDES)]
            if unit.suffix == ".cc":
                flags.append("-std=c++17")
            into.run(*command, *flags, "-c", unit)
            return unit.with_suffix(".o")

        cache.progress("archives: compiling gRPC, Protobuf and the others, for minutes on 2 cores")
        with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), _MOST_JOBS)) as pool:
            objects = list(pool.map(compile_unit, range(len(jobs)), jobs))
        for name in dict.fromkeys(recipe.archive for recipe in every):
            own = [
                path
                for path, (recipe, _) in zip(objects, jobs, strict=True)
                if recipe.archive == name
            ]
            into.run(compiler.program("llvm-ar"), "rcsD", into.path / f"lib{name}.a", *own)

    plan = [(recipe.archive, recipe.flags, [file.name for file in unit]) for recipe, unit in jobs]
    ours = [
        path.read_bytes() for path in sorted(cache.CHECKOUT.glob("third_party/grpc/internals.*"))
    ]
    return cache.ensure("archives", (command, recipes.INCLUDES, plan, ours), install)
