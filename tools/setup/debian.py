"""Debian 12's programs, for the checks that conda-forge has none for. They are only unpacked."""

from __future__ import annotations

import platform
import re
import shutil
from pathlib import Path

from tools.setup import cache


def is_host() -> bool:
    """Says whether this system is Debian 12."""
    try:
        release = platform.freedesktop_os_release()
    except OSError:
        return False
    return (release.get("ID"), release.get("VERSION_ID")) == ("debian", "12")


def _private_apt(into: cache.Installation) -> list[str]:
    """Returns apt-get with a state of its own, and this system's mirrors of Debian."""
    state = into.scratch / "apt"
    for folder in ("sources", "lists/partial", "cache/archives/partial"):
        (state / folder).mkdir(parents=True)
    release = re.compile(r"\s(bookworm|oldstable|stable)(-security|-updates)?(\s|$)")
    lines, stanzas = [], []
    for file in [
        *Path("/etc/apt").glob("sources.list"),
        *Path("/etc/apt/sources.list.d").glob("*"),
    ]:
        if file.suffix == ".list":
            for line in filter(release.search, file.read_text().splitlines()):
                if line.startswith("deb ") and "/debian" in line and " main" in line:
                    lines.append(line)
        elif file.suffix == ".sources":
            for stanza in filter(release.search, file.read_text().split("\n\n")):
                if "debian-archive-keyring" in stanza or "Signed-By" not in stanza:
                    stanzas.append(stanza)
    (state / "sources.list").write_text("\n".join(lines) + "\n")
    (state / "sources/debian.sources").write_text("\n\n".join(stanzas) + "\n")
    # The system's hooks would act on the system's state.
    (state / "apt.conf").write_text(
        "#clear APT::Update::Post-Invoke;\n#clear APT::Update::Post-Invoke-Success;\n"
    )
    options = {
        "Dir::Etc::SourceList": state / "sources.list",
        "Dir::Etc::SourceParts": state / "sources",
        "Dir::State::Lists": state / "lists",
        "Dir::Cache": state / "cache",
        "Acquire::Retries": 3,
    }
    return ["apt-get", f"-c={state}/apt.conf", *(f"-o{k}={v}" for k, v in options.items())]


def root(name: str) -> Path:
    """Returns a tree with pins/`name`.debian.txt, and what those need that this system lacks."""
    if not is_host():
        raise cache.SetupError(
            f"{name} comes from Debian 12's packages, and this is another system"
        )
    packages = cache.read_pins(f"{name}.debian.txt")

    def install(into: cache.Installation) -> None:
        apt = _private_apt(into)
        into.run(*apt, "update")
        options = ["--yes", "--download-only", "--reinstall", "--no-install-recommends"]
        into.run(*apt, "-oDebug::NoLocking=true", "install", *options, *packages)
        for package in into.scratch.glob("apt/cache/archives/*.deb"):
            into.run("dpkg-deb", "--extract", package, into.path / "root")

    return cache.ensure(name, packages, install) / "root"


def abidiff() -> list[str]:
    """Returns the command for libabigail's abidiff: Debian's, or elsewhere the one on PATH."""
    if not is_host() and (program := shutil.which("abidiff")):
        return [program]
    usr = root("abidiff") / "usr"
    return ["env", f"LD_LIBRARY_PATH={':'.join(map(str, usr.glob('lib/*')))}", f"{usr}/bin/abidiff"]
