"""A Gaussian process problem as URL parameters, which hold only what differs from the example's.

A link names a visitor's own data only by their digest, which is looked up in the session's `by_digest`.
"""

import json
from collections import Counter
from collections.abc import MutableMapping
from dataclasses import replace
from typing import Any

import numpy as np

from uncertainty_lab.ui import url
from utpa_sim.gp.fitting.conditioning import Estimated
from utpa_sim.gp.model import checked_profile
from utpa_sim.studies import Observations, Study, format_kernel
from utpa_sim.studies.inputs import InputShape
from utpa_sim.studies.kernels import parse_kernel

ByDigest = MutableMapping[str, Any]
NAMES = ("kernel", "noise", "fitted", "profile", "noisy", "input", "drop", "add", "edits")
_ESTIMATED: dict[str, Estimated] = {"none": None, "kernel": "kernel", "all": "all"}
_LONGEST_EDITS = 8_000
_SHAPE_SETTINGS = ("skew", "df", "gap", "weight")


def table_digest(data: Observations) -> str:
    return url.digest(data.values.tobytes() + (b"" if data.sds is None else data.sds.tobytes()))


def samples_digest(samples: tuple[float, ...]) -> str:
    return url.digest(np.array(samples).tobytes())


def _format_input(shape: InputShape, pending: str | None, by_digest: ByDigest) -> str:
    """For example `mixture,0,2,gap:0.9`. `pending` is the digest of samples that have yet to be uploaded."""
    plain = InputShape("normal", shape.mean, shape.sd)
    extras = {name: getattr(shape, name) for name in _SHAPE_SETTINGS}
    extras = {name: value for name, value in extras.items() if value != getattr(plain, name)}
    if shape.family == "samples":
        extras["samples"] = samples_digest(shape.samples)
        by_digest[extras["samples"]] = shape.samples
    elif pending is not None:
        extras["samples"] = pending
    fields = [shape.family, shape.mean, shape.sd, *(f"{name}:{value}" for name, value in extras.items())]
    return ",".join(map(url.text_of, fields))


def _parse_inputs(
    text: str, count: int, by_digest: ByDigest
) -> tuple[tuple[InputShape, ...], dict[int, str]]:
    shapes, pending = [], {}
    for axis, part in enumerate(text.split(";")):
        family, *fields = part.split(",")
        extras = dict(field.partition(":")[::2] for field in fields[2:])
        digest = extras.pop("samples", None)
        if len(fields) < 2 or extras.keys() - set(_SHAPE_SETTINGS):
            raise ValueError("write family,mean,sd")
        settings: dict[str, Any] = {name: url.parse_number(value) for name, value in extras.items()}
        if family == "samples" and isinstance(by_digest.get(digest or ""), tuple):
            settings["samples"] = by_digest[digest or ""]
        elif digest is not None:
            family, pending[axis] = "normal" if family == "samples" else family, digest
        mean, sd = url.parse_number(fields[0]), url.parse_number(fields[1], 1e-50)
        shapes.append(InputShape(family, mean, sd, **settings))
    if len(shapes) != count:
        raise ValueError(f"this table has {count} inputs")
    return tuple(shapes), pending


def _rows(data: Observations, with_bars: bool) -> np.ndarray:
    """The values, and if `with_bars` then each one's error bar."""
    return np.hstack([data.values, 0 * data.values if data.sds is None else data.sds][: 1 + with_bars])


def _edits(data: Observations, original: Observations, by_digest: ByDigest) -> dict[str, str]:
    """The numbers of the rows that were dropped from the table, and the rows that were added."""
    if data == original:
        return {}
    with_bars = original.sds is not None
    remaining = Counter(map(tuple, _rows(data, with_bars).tolist()))
    dropped = []
    for index, row in enumerate(map(tuple, _rows(original, with_bars).tolist())):
        remaining[row] -= 1
        if remaining[row] < 0:
            dropped.append(str(index))
    added = (",".join(map(url.text_of, row)) for row in remaining.elements())
    edits = {"drop": ",".join(dropped), "add": ";".join(added)}
    if len(str(edits)) < _LONGEST_EDITS:
        return {name: text for name, text in edits.items() if text}
    by_digest[table_digest(data)] = data
    return {"edits": table_digest(data)}


def _edited(link: url.Link, data: Observations, by_digest: ByDigest) -> Observations:
    width, original = len(data.names), _rows(data, data.sds is not None)

    def table_of(rows: np.ndarray) -> Observations:
        return Observations(data.names, rows[:, :width], None if data.sds is None else rows[:, width:])

    def with_added(text: str) -> Observations:
        added = [[url.parse_number(cell) for cell in row.split(",")] for row in text.split(";")]
        if any(len(row) != original.shape[1] for row in added):
            raise ValueError(f"each row needs {original.shape[1]} numbers")
        return table_of(np.vstack([original, added]))

    longer = link.read("add", with_added, data)

    def without(text: str) -> Observations:
        dropped = [int(url.parse_number(index, 0, len(data) - 1)) for index in text.split(",")]
        return table_of(np.delete(_rows(longer, data.sds is not None), dropped, axis=0))

    def look_up(digest: str) -> Observations:
        if getattr(by_digest.get(digest), "names", None) != data.names:
            raise ValueError("the table had more edits than a link can hold")
        return by_digest[digest]

    return link.read("edits", look_up, link.read("drop", without, longer))


def _settings(study: Study, pending: dict[int, str], by_digest: ByDigest) -> dict[str, str]:
    inputs = (_format_input(shape, pending.get(axis), by_digest) for axis, shape in enumerate(study.inputs))
    return {
        "kernel": format_kernel(study.kernel),
        "noise": url.text_of(study.noise_variance),
        "fitted": study.estimated or "none",
        "profile": json.dumps(study.noise_profile, separators=(",", ":")),
        "noisy": str(int(study.noisy)),
        "input": ";".join(inputs),
    }


def parameters(study: Study, opened: Study, pending: dict[int, str], by_digest: ByDigest) -> dict[str, str]:
    """How `study` differs from the one that was `opened`."""
    before = _settings(opened, {}, by_digest)
    changed = {
        name: text for name, text in _settings(study, pending, by_digest).items() if text != before[name]
    }
    return changed | _edits(study.data, opened.data, by_digest)


def read(link: url.Link, opened: Study, by_digest: ByDigest) -> tuple[Study, dict[int, str]]:
    """The study that a link makes of the one that was `opened`, and the inputs whose samples are pending."""
    count, columns = len(opened.inputs), opened.data.inputs
    unchanged: tuple[tuple[InputShape, ...], dict[int, str]] = opened.inputs, {}
    inputs, pending = link.read("input", lambda text: _parse_inputs(text, count, by_digest), unchanged)
    study = replace(
        opened,
        data=_edited(link, opened.data, by_digest),
        kernel=link.read("kernel", lambda text: parse_kernel(text, columns), opened.kernel),
        noise_variance=link.read(
            "noise", lambda text: url.parse_number(text, 0, 1e12), opened.noise_variance
        ),
        estimated=link.read(
            "fitted", lambda text: _ESTIMATED[url.parse_choice(text, _ESTIMATED)], opened.estimated
        ),
        noise_profile=link.read(
            "profile", lambda text: checked_profile(json.loads(text), count), opened.noise_profile
        ),
        noisy=link.read("noisy", lambda text: bool(url.parse_choice(text, (0, 1))), opened.noisy),
        inputs=inputs,
    )
    return study, pending
