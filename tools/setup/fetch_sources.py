"""`fetch_sources.py NAME==VERSION SHA256 FOLDER` unpacks a source archive from pip's index.

`pip download` would also run the archive's build, to learn its dependencies. This uses pip's
settings (index, proxy, certificates) and runs nothing. It needs the pip of pins/pip.pip.txt.
"""

import sys

from pip._internal.commands.download import DownloadCommand
from pip._internal.network.download import Downloader
from pip._internal.operations.prepare import unpack_url
from pip._internal.utils.hashes import Hashes
from pip._internal.utils.temp_dir import global_tempdir_manager


def main(pin: str, sha256: str, folder: str) -> None:
    """Fails unless the archive has the given checksum."""
    name, version = pin.split("==")
    command = DownloadCommand("download", "")
    options, _ = command.parse_args(["--no-binary=:all:"])
    with command.main_context(), global_tempdir_manager():
        session = command.get_default_session(options)
        finder = command._build_package_finder(options, session, ignore_requires_python=True)
        links = [
            one.link for one in finder.find_all_candidates(name) if str(one.version) == version
        ]
        if not links:
            sys.exit(f"pip's index has no source archive of {pin}")
        download = Downloader(session, "off")
        unpack_url(links[0], folder, download, 0, hashes=Hashes({"sha256": [sha256]}))


if __name__ == "__main__":
    main(*sys.argv[1:])
