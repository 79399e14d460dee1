"""Write the verdicts and tables of docs/results.md from the records under assets/.

    python tools/write_results.py

Each block between `<!-- PART -->` and `<!-- end -->` is replaced; the prose around them stays.
"""

import re
from pathlib import Path

from lrd.reproduction.text import with_error
from lrd.storage.shipped import shipped_evaluation, shipped_models
from uncertainty_lab.results.sections import experiment
from uncertainty_lab.ui.theme import markdown_table

PAGE = Path(__file__).parents[1] / "docs" / "results.md"
LEVELS = (0.5, 0.8, 0.9, 0.99)


def shipped_row(name: str, method: str) -> dict[str, str]:
    report = shipped_evaluation(name, method)
    assert report is not None
    coverage, gains = report["coverage"], report.get("gain", {})

    def held(kind: str) -> str:
        shares = dict(zip(coverage["levels"], coverage[kind]["joint"], strict=True))
        return ", ".join(f"{100 * shares[level]:.0f}" for level in LEVELS)

    return {
        "Model": f"`{name}`" + ("" if method == "dropout" else f", {method}"),
        "Examples": f"{report['examples']:,}",
        "Pixels, %": held("pixels") if "pixels" in coverage else "",
        "Regions, %": held("regions" if "regions" in coverage else "areas"),
        "Gain of the tails": with_error(gains.get("without_tails")),
        "Gain of the correlations": with_error(gains.get("diagonal")),
    }


def block(part: str) -> str:
    if part == "shipped":
        models = shipped_models()
        return markdown_table([shipped_row(name, method) for name in models for method in models[name]])
    record, claims, tables, command = experiment(part)
    verdicts = [
        f"- **{claim.verdict}:** {claim.claim} {claim.evidence}"
        + ("" if claim.holds or not claim.why else f" {claim.why}")
        for claim in claims
        if not claim.is_ours
    ]
    paragraphs = ["\n".join(verdicts)] if verdicts else []
    for title, note, rows in tables:
        paragraphs += [f"**{title}.** {note}", markdown_table(rows)]
    return "\n\n".join([*paragraphs, f"`{command}`; seed {record['seed']}; {record['hardware']}."])


def updated(text: str) -> str:
    marked = re.compile(r"<!-- (\w+) -->\n.*?<!-- end -->", re.DOTALL)
    return marked.sub(lambda match: f"<!-- {match[1]} -->\n{block(match[1])}\n<!-- end -->", text)


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text("utf-8")), "utf-8")
