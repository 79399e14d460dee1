"""What a visitor has said about how to read an uploaded table, and the table that results."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from uncertainty_lab.ui import uploads, url
from utpa_sim import UncertaintyError
from utpa_sim.tables import Table, TableError, raw_lines, read_table

CORRECTIONS = {
    "header": "Header line",
    "skip": "Lines to skip",
    "missing": "Missing values",
    "separator": "Separator",
    "decimal": "Decimal mark",
    "date_order": "Date order",
    "encoding": "Encoding",
    "sheet": "Sheet",
}
MOST_LINES = 2000
_UPLOADERS = ("observations", "samples", "series")
_FLAG = re.compile(rf"\((?:see )?--({'|'.join(CORRECTIONS).replace('_', '-')})[^()]*\)")


@dataclass
class Reading(url.State):
    """How each uploader's file is read, as parameters such as `series.decimal` and `observations.y`.

    A column that the file at hand lacks gives way to the default.
    """

    choices: dict[str, str] = field(default_factory=dict)

    def read(self, link: url.Link) -> None:
        names = [name for name in link.parameters if name.partition(".")[0] in _UPLOADERS and "." in name]
        self.choices = {name: link.read(name, str, "") for name in names}

    def parameters(self) -> dict[str, str]:
        return dict(self.choices)

    def chosen(self, name: str, options: Sequence[Any], default: Any) -> Any:
        return next((option for option in options if str(option) == self.choices.get(name)), default)

    def choose(self, name: str, value: Any) -> None:
        self.choices[name] = str(value)

    def corrections(self, key: str) -> dict[str, str]:
        return {name: text for name in CORRECTIONS if (text := self.choices.get(f"{key}.{name}", "").strip())}

    def correct(self, key: str, name: str, text: str | None) -> None:
        self.choices.pop(f"{key}.{name}", None)
        if text:
            self.choose(f"{key}.{name}", text)


@dataclass
class Upload:
    """A file under some corrections: its table, or else why there is none, and its first lines."""

    key: str
    file: uploads.File
    corrections: dict[str, str]
    needed_help: bool = False  # It has been refused, under these corrections or earlier ones.
    table: Table | None = None
    refusal: str = ""
    lines: Sequence[str] = ()
    sheets: Sequence[str] = ()


def without_flags(message: str) -> str:
    """The library's messages name the command's flags, and a visitor needs the controls."""
    return _FLAG.sub(lambda flag: f"(see '{CORRECTIONS[flag[1].replace('-', '_')]}')", message)


def _options(corrections: dict[str, str]) -> dict[str, Any]:
    options: dict[str, Any] = {**corrections, "missing": corrections.get("missing", "").split(";")}
    if header := corrections.get("header"):
        if not re.fullmatch("[0-9]{1,7}", header):
            raise TableError("The header line is a line's number, or 0 for none.")
        options["header"] = int(header)
    return options


def _read(upload: Upload) -> None:
    content, corrections = upload.file.content, upload.corrections
    try:
        upload.table = read_table(content, **_options(corrections))
        upload.sheets = upload.table.sheets
    except UncertaintyError as error:
        upload.refusal, upload.needed_help = without_flags(str(error)), True
        with suppress(TableError):
            upload.lines, upload.sheets = raw_lines(
                content, MOST_LINES, sheet=corrections.get("sheet"), encoding=corrections.get("encoding")
            )


def read_upload(key: str, file: uploads.File | None) -> Upload | None:
    """The same object from run to run, until the file or a correction changes."""
    reading, memory = url.state(Reading), url.memory()
    last: Upload | None = memory.get(f"{key}.upload")
    if last and last.file != file:  # One file's corrections would misread another.
        for name in CORRECTIONS:
            reading.correct(key, name, None)
        last = memory[f"{key}.upload"] = None
    if file and not (last and last.corrections == reading.corrections(key)):
        last = Upload(key, file, reading.corrections(key), needed_help=bool(last and last.needed_help))
        _read(last)
        memory[f"{key}.upload"] = last
    return last
