"""The addresses in the teaching guide open what its questions ask about."""

import re
from pathlib import Path
from urllib.parse import parse_qsl

from visiting import labelled, opened

GUIDE = (Path(__file__).parents[2] / "docs" / "app" / "teaching.md").read_text("utf-8")


def test_the_threshold_link_opens_at_its_questions_value():
    query, value = re.search(
        r"`/gaussian_process\?(\S+)` \| How likely is a value above ([\d.]+)", GUIDE
    ).groups()
    app = opened("gp", **dict(parse_qsl(query)))
    assert labelled(app.number_input, "Threshold").value == float(value)
