"""The Results page shows the shipped records."""

import html
import json
import re
from importlib.resources import files

import pytest
from streamlit.testing.v1 import AppTest

from lrd import reproduction
from uncertainty_lab.results.sections import GP_RECORD, SECTIONS
from utpa_sim import reproduction as gp_reproduction


def visit(view):
    app = AppTest.from_file(str(files("uncertainty_lab") / "results" / "page.py"), default_timeout=120)
    app.query_params["view"] = view
    assert not app.run().exception
    return app


def all_claims(parts=reproduction.PARTS):
    claims = [claim for part in parts for claim in reproduction.claims(reproduction.read(part))]
    return claims + gp_reproduction.claims(gp_reproduction.read(GP_RECORD))


@pytest.mark.slow
def test_every_claim_of_both_papers_is_on_a_tab_with_its_verdict_and_a_chart():
    shown = []
    for view in SECTIONS:
        app = visit(view)
        assert app.get("plotly_chart") and "reproduce" in app.code[0].value
        shown += [block.value for block in app.markdown]
    for claim in all_claims():
        (line,) = [text for text in shown if claim.claim in text]
        assert claim.evidence in line and claim.verdict in line


def test_the_page_opens_on_each_papers_own_claims_with_ours_apart():
    overview = html.unescape(visit("no such tab").tabs[0].get("html")[0].proto.body)
    of_lrd = [claim for part in reproduction.PARTS for claim in reproduction.claims(reproduction.read(part))]
    expected = {
        "Aleatoric and Epistemic": [claim for claim in of_lrd if not claim.is_ours],
        "Petangoda": all_claims(parts=()),
        "Our own claims": [claim for claim in of_lrd if claim.is_ours],
    }
    for section, (name, claims) in zip(overview.split("<section>")[1:], expected.items(), strict=True):
        header, rows = section.split("</header>")
        assert name in header and f"</b> {sum(claim.holds for claim in claims)} held" in header
        shown = re.findall(r'aria-label="(.*?):".*?<span>(.*?)</span>', rows)
        assert sorted(shown) == sorted((claim.verdict, claim.claim) for claim in claims)
        if name != "Our own claims":
            assert all(claim.brief and claim.brief in rows for claim in claims)
            assert all(claim.holds or (claim.why and claim.why in rows) for claim in claims)


def test_a_figure_of_the_papers_own_networks_is_not_failed_but_can_be_reached():
    record = reproduction.read("methods")
    assert reproduction.claims(record)[1].verdict == "Not testable here"
    for row in record["rows"]:
        row["gain"] = row["gain"] and row["gain"] | {"mean": 300}
    assert reproduction.claims(record)[1].verdict == "Holds"


def test_the_heads_rank_is_judged_by_the_mean_like_the_rest():
    record = reproduction.read("heads")
    for falling, rising in (("mean", "median"), ("median", "mean")):
        for row in record["rows"]:
            row["nll"] |= {falling: -row["rank"], rising: row["rank"]}
        assert reproduction.claims(record)[0].holds == (falling == "mean")


def test_the_first_chart_sets_our_gain_beside_the_papers():
    ours, theirs = json.loads(visit("Digits").get("plotly_chart")[0].proto.spec)["data"]
    assert ours["y"][1] == reproduction.read("methods")["over_diagonal"]["dropout"]["mean"]
    assert theirs["y"][1] == pytest.approx(269.4, abs=0.1)


def test_each_score_has_its_own_curves():
    app, curves = visit("Unfamiliar images"), set()
    for option in app.radio[0].options:
        curves.add(app.radio[0].set_value(option).run().get("plotly_chart")[0].proto.spec)
    assert len(curves) == 7
