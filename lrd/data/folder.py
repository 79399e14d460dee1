"""One view of a folder's files and of a zip's."""

import os
import zipfile
from pathlib import Path

from lrd.data.arrays import require_plausible
from lrd.data.files import reading


class Folder:
    """The visible files under a folder or in a zip, by their relative names."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._archives: dict[int, zipfile.ZipFile] = {}
        with reading(path, "folder or zip"):
            if path.is_dir():
                walk = os.walk(path, followlinks=True)
                names = [
                    Path(top, name).relative_to(path).as_posix() for top, _, files in walk for name in files
                ]
            else:
                names = [name for name in self._archive().namelist() if not name.endswith("/")]
        self.names = sorted(
            n for n in names if not any(p.startswith((".", "__MACOSX")) for p in n.split("/"))
        )

    def _archive(self) -> zipfile.ZipFile:
        # Forked loader processes would otherwise share one file position.
        if os.getpid() not in self._archives:
            self._archives[os.getpid()] = zipfile.ZipFile(self.path)
        return self._archives[os.getpid()]

    def read(self, name: str) -> bytes:
        with reading(self.path / name, "file"):
            if not self._archives:
                return (self.path / name).read_bytes()
            member = self._archive().getinfo(name)
            require_plausible(member.file_size, member.compress_size)
            with self._archive().open(member) as stream:
                return stream.read(member.file_size)

    def find(self, file_name: str) -> tuple[Path, str] | None:
        """The path and text of a file of that name here, or beside this folder."""
        for name in self.names:
            if name.rpartition("/")[2] == file_name:
                return self.path / name, self.read(name).decode("utf-8-sig", errors="replace")
        beside = self.path.absolute().parent / file_name
        return (beside, beside.read_text("utf-8-sig", errors="replace")) if beside.is_file() else None
