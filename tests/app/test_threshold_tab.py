import pytest
from visiting import keyed, opened


def tables(app):
    assert not app.exception
    assert not app.error
    texts = [each.value for each in app.markdown if each.value.startswith("| ")]
    rows = [
        [cell.strip() for cell in line.split("|")[1:-1]] for text in texts for line in text.splitlines()[2:]
    ]
    return {label: cells for label, *cells in rows}


def test_a_rare_failure_has_its_probability_and_its_likeliest_way():
    inputs = {"in.u": "10 ± 0.6", "in.v": "5 ± 0.8"}
    app = opened("calculator", view="Threshold", formula="u - v", threshold="0", **inputs)
    rows = tables(app)
    assert rows["UTPA"] == ["nearly 100 %", "2.87 × 10⁻⁷"]
    assert rows["Monte Carlo"][1].startswith("below ")
    assert (rows["u"], rows["v"]) == (["10.00", "8.20 (-3.0 sd)"], ["5.00", "8.20 (+4.0 sd)"])
    rows = tables(keyed(app, "threshold").set_value(500.0).run())
    assert rows["UTPA"] == ["below 1 × 10⁻³⁰⁰", "nearly 100 %"]
    assert "u" not in rows


def test_a_gaussian_process_agrees_with_the_truth_and_names_its_own_part():
    rows = tables(opened("gp", view="Threshold", threshold="2.2"))
    truth, found = (float(rows[method][0].rstrip(" %")) for method in ("Truth", "UTPA"))
    assert found == pytest.approx(truth, rel=0.02)
    assert "the model's own uncertainty" in rows


def test_a_threshold_is_shown_as_it_was_typed():
    app = opened("calculator", view="Threshold", formula="a", threshold="10000002.4", **{"in.a": "1e7 ± 1"})
    assert keyed(app, "threshold").proto.format % 10000002.4 == "10000002.4"
    assert any("above 10000002.4" in each.value for each in app.markdown)
