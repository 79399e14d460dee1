"""A report's sections as plain text, an HTML page or a workbook."""

import io
import math
from collections.abc import Callable, Sequence
from html import escape
from typing import NamedTuple

from utpa_sim.distributions.drawing import html_table

_STYLE = """
@page { margin: 12mm }
body { font: 9.5pt/1.3 system-ui, sans-serif; color: #1b1f24; background: white }
body { max-width: 186mm; margin: 0 auto; padding: 0 8px }
h1 { font-size: 16pt; margin: .6em 0 0 } h2 { font-size: 1.1em; margin: 1em 0 .3em }
section { break-inside: avoid; display: flow-root; overflow-x: auto }
section:first-of-type p { font-size: 1.2em; color: inherit }
p { margin: .25em 0; overflow-wrap: anywhere } p, footer { color: #444b54 }
.code { display: flex; flex-wrap: wrap; column-gap: 2em }
code { min-width: 45%; white-space: pre-wrap; overflow-wrap: anywhere }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .1em .5em; text-align: right; border-bottom: 1px solid #d5d9de }
th { vertical-align: bottom } tr > :first-child { text-align: left; padding-left: 0 }
svg { float: right; width: 54mm } img { float: right; width: 92mm }
footer { margin-top: 1em; font-size: .85em }
@media print { body { font-size: 8pt } }
"""
_FOOTER = "Computed with Uncertainty Lab, by JCGM 100 (the GUM), JCGM 101 and JCGM 102. Report format 1."


class ReportCell(NamedTuple):
    """What a reader sees, and the number behind it."""

    text: str
    number: float = math.nan
    is_share: bool = False


class ReportSection(NamedTuple):
    """A heading over a table and some lines. On a page, `picture()` gives the markup beside them."""

    heading: str
    header: Sequence[str] = ()
    rows: Sequence[Sequence[ReportCell]] = ()
    lines: Sequence[str] = ()
    is_code: bool = False
    picture: Callable[[], str] = str


def _printable(words: str) -> str:
    """Replaces control characters, which a terminal would obey and a workbook cannot hold."""
    return "".join(char if char.isprintable() else " " for char in words)


def text(sections: Sequence[ReportSection]) -> str:
    blocks = []
    for section in sections:
        table = [[cell.text for cell in row] for row in section.rows]
        table = [*map(list, _stacked(section.header)), *table] if table else []
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        rows = [
            "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
            for row in table
        ]
        body = [f"  {line}" for line in (*rows, *section.lines)]
        blocks.append("\n".join(map(_printable, [section.heading, *body])))
    return "\n\n".join(blocks)


def _stacked(header: Sequence[str]) -> list[Sequence[str]]:
    """A wide table's header on two lines."""
    if len(header) <= 3 or not any(" " in name for name in header):
        return [header]
    parts = [name.partition(" ") if " " in name else ("", "", name) for name in header]
    return [[top for top, _, _ in parts], [bottom for _, _, bottom in parts]]


def html(title: str, sections: Sequence[ReportSection]) -> str:
    head = '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    head += f"<title>{escape(title)}</title><style>{_STYLE}</style>"
    body = "\n".join(map(_html_section, sections))
    return (
        f'<!doctype html>\n<html lang="en">\n<head>{head}'
        f"</head>\n<body>\n<h1>{escape(title)}</h1>\n{body}\n<footer>{_FOOTER}</footer>\n</body>\n</html>\n"
    )


def fragment(sections: Sequence[ReportSection]) -> str:
    """For a notebook, whose own style applies."""
    return f'<div style="max-width: 52em">{"".join(map(_html_section, sections))}</div>'.replace("h2>", "h4>")


def _html_section(section: ReportSection) -> str:
    parts = [f"<h2>{escape(section.heading)}</h2>", section.picture()]
    if section.rows:
        parts.append(html_table(section.header, ([cell.text for cell in cells] for cells in section.rows)))
    if section.is_code:
        parts += ['<div class="code">', *(f"<code>{escape(line)}</code>" for line in section.lines), "</div>"]
    else:
        parts += [f"<p>{escape(line)}</p>" for line in section.lines]
    return "\n".join(["<section>", *filter(None, parts), "</section>"])


def xlsx(title: str, sections: Sequence[ReportSection]) -> bytes:
    import openpyxl
    from openpyxl.styles import Alignment, Font

    workbook = openpyxl.Workbook()
    sheet = workbook.active
    sheet.title, sheet.page_setup.orientation = "Report", "landscape"
    sheet.sheet_properties.pageSetUpPr.fitToPage = True
    rows: list[tuple[Sequence[ReportCell], int]] = [([ReportCell(title)], 14)]  # with a heading's size, or 0
    for section in sections:
        rows += [([], 0), ([ReportCell(section.heading)], 12)]
        rows += [([ReportCell(name) for name in section.header], 10)] if section.rows else []
        rows += [*((row, 0) for row in section.rows), *(([ReportCell(line)], 0) for line in section.lines)]
    for number, (cells, size) in enumerate([*rows, ([], 0), ([ReportCell(_FOOTER)], 0)], 1):
        for column, cell in enumerate(cells, 1):
            target = sheet.cell(
                number, column, cell.number if math.isfinite(cell.number) else _printable(cell.text)
            )
            if not cell.text:
                target.value = None
            elif isinstance(target.value, str):
                # Text that starts with = would otherwise be saved as a formula, or become one when edited.
                target.data_type, target.quotePrefix = "s", True
            target.number_format = "0.0%" if cell.is_share else "General"
            target.font = Font(name="Calibri", bold=bool(size), size=size or 10)
            target.alignment = Alignment(horizontal="right" if column > 1 else "left")
            sheet.column_dimensions[target.column_letter].width = 22 if column > 1 else 30
    output = io.BytesIO()
    workbook.save(output)
    return output.getvalue()
