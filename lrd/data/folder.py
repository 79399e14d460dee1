"""One view of a folder's files and of a zip's."""

import os
import zipfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from torch import Tensor

from lrd.data.arrays import require_plausible
from lrd.data.files import reading
from lrd.data.notices import listed, notices_to, warn
from lrd.data.options import ReadOptions
from lrd.data.pictures import read_picture


class Folder:
    """The visible files under a folder or in a zip, by their relative names."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._index_files: set[str] = set()
        self._has_warned, self._is_zip = False, not path.is_dir()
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

    def __getstate__(self) -> dict[str, object]:
        """A spawned loader process opens the zip for itself."""
        return vars(self) | {"_archives": {}}

    def _archive(self) -> zipfile.ZipFile:
        # Forked loader processes would otherwise share one file position.
        if os.getpid() not in self._archives:
            self._archives[os.getpid()] = zipfile.ZipFile(self.path)
        return self._archives[os.getpid()]

    def read(self, name: str) -> bytes:
        with reading(self.path / name, "file"):
            if not self._is_zip:
                return (self.path / name).read_bytes()
            member = self._archive().getinfo(name)
            require_plausible(member.file_size, member.compress_size)
            with self._archive().open(member) as stream:
                return stream.read(member.file_size)

    def picture(self, options: ReadOptions, name: str, longest: int | None = None) -> Tensor:
        """A folder's pictures are mostly alike, so only the first warning about them is given."""
        notices: list[str] = []
        with notices_to(notices.append):
            picture = read_picture(
                self.read(name), str(self.path / name), longest, value_range=options.value_range
            )
        if notices and not self._has_warned:
            self._has_warned = True
            warn(f"{'; '.join(notices)}. Others in {self.path} may be the same")
        return picture

    def use_only(self, names: Sequence[str]) -> Callable[[], Iterator[bytes]]:
        """Warn of the files that are not among `names`, and give a function that reads those that are."""
        if skipped := sorted(set(self.names) - {*names, *self._index_files}):
            warn(f"{self.path}: skipped {len(skipped):,} of {len(self.names):,} files: {listed(skipped)}")
        return partial(self._contents, names)

    def _contents(self, names: Sequence[str]) -> Iterator[bytes]:
        return map(self.read, names)

    def find(self, file_name: str) -> tuple[Path, str] | None:
        """The path and text of a file of that name here, or beside this folder."""
        for name in self.names:
            if name.rpartition("/")[2] == file_name:
                self._index_files.add(name)
                return self.path / name, self.read(name).decode("utf-8-sig", errors="replace")
        beside = self.path.absolute().parent / file_name
        return (beside, beside.read_text("utf-8-sig", errors="replace")) if beside.is_file() else None
