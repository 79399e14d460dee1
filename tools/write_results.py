"""Write the verdicts and tables of docs/results.md from the records under assets/reproductions.

    python tools/write_results.py

Each block between `<!-- PART -->` and `<!-- end -->` is replaced; the prose around them stays.
"""

import re
from pathlib import Path

from lrd import reproduction
from lrd.reproduction.text import TextTable
from uncertainty_lab.results.sections import GP_RECORD
from uncertainty_lab.ui.theme import markdown_table
from utpa_sim import reproduction as gp_reproduction

PAGE = Path(__file__).parents[1] / "docs" / "results.md"


def block(part: str) -> str:
    if part == "utpa":
        record, command = gp_reproduction.read(GP_RECORD), "utpa-sim reproduce"
        claims = gp_reproduction.claims(record)
        tables = [TextTable(*gp_reproduction.caption(record), gp_reproduction.table(record))]
    else:
        record = reproduction.read(part)
        claims, tables, command = (
            list(reproduction.claims(record)),
            reproduction.tables(record),
            record["command"],
        )
    verdicts = (
        f"- **{'Holds' if holds else 'Does not hold'}:** {claim} {found}" for claim, holds, found in claims
    )
    paragraphs = ["\n".join(verdicts)]
    for title, note, rows in tables:
        paragraphs += [f"**{title}.** {note}", markdown_table(rows)]
    return "\n\n".join([*paragraphs, f"`{command}`; seed {record['seed']}; {record['hardware']}."])


def updated(text: str) -> str:
    marked = re.compile(r"<!-- (\w+) -->\n.*?<!-- end -->", re.DOTALL)
    return marked.sub(lambda match: f"<!-- {match[1]} -->\n{block(match[1])}\n<!-- end -->", text)


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text("utf-8")), "utf-8")
