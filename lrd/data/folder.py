"""One view of a folder's files and of a zip's."""

import os
import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from propcache import cached_property
from torch import Tensor

from lrd.data.arrays import require_plausible
from lrd.data.decoding import StoredPicture, decode
from lrd.data.files import reading
from lrd.data.notices import listed, notices_to, warn
from lrd.data.options import ReadOptions, ValueRange, widest
from lrd.data.pictures import as_seen


class Folder:
    """The visible files under a folder or in a zip, by their relative names."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.picture_names: Sequence[str] = ()
        """Those that `picture` will be asked for, which share one black and white."""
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
        picture = self._decoded(name, options.value_range, longest)
        if not picture.stated_range and picture.value_range != (0, 65535):
            picture = replace(picture, stated_range=self._shared_ranges[picture.values.dtype.name])
        return as_seen(picture, longest)

    @cached_property
    def _shared_ranges(self) -> dict[str, ValueRange]:
        """For each type of sample, a range that holds all the pictures whose files state none."""
        ranges: dict[str, ValueRange] = {}
        for picture in map(self._decoded, self.picture_names):
            if not picture.stated_range:
                kind, own = picture.values.dtype.name, picture.value_range
                ranges[kind] = widest([own, ranges.get(kind, own)])
        return ranges

    def _decoded(
        self, name: str, value_range: ValueRange | None = None, longest: int | None = None
    ) -> StoredPicture:
        """A folder's pictures are mostly alike, so only the first warning about them is given."""
        notices: list[str] = []
        with notices_to(notices.append):
            picture = decode(self.read(name), str(self.path / name), value_range, longest)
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
