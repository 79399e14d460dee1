"""The Gaussian process page's settings as URL parameters, which hold only what differs from the preset."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from uncertainty_lab.gp.bench import ATOMS, SAMPLES, UPLOADED, Bench
from uncertainty_lab.shared import links
from utpa_sim.studies import InputShape, Observations, format_kernel, parse_kernel
from utpa_sim.studies.presets import STUDIES

DEFAULT_PRESET = "paper"
MAX_PATHS = 10
_LONGEST_EDITS = 3_000


def _format_input(shape: InputShape) -> str:
    """For example `mixture,0,2,gap:0.9`. A visitor's samples stay out of the link."""
    plain = InputShape("normal" if shape.family == "samples" else shape.family, shape.mean, shape.sd)
    extras = [name for name in shape.RANGES if getattr(shape, name) != getattr(plain, name)]
    fields = [plain.family, shape.mean, shape.sd, *(f"{name}:{getattr(shape, name)}" for name in extras)]
    return ",".join(map(links.text_of, fields))


def _parse_inputs(text: str, count: int) -> tuple[InputShape, ...]:
    shapes = []
    for part in text.split(";"):
        family, *fields = part.split(",")
        extras = dict(field.partition(":")[::2] for field in fields[2:])
        if len(fields) < 2 or extras.keys() - InputShape.RANGES.keys():
            raise ValueError("write family,mean,sd")
        numbers: dict[str, Any] = {name: links.number(value) for name, value in extras.items()}
        shapes.append(InputShape(family, links.number(fields[0]), links.number(fields[1], 1e-50), **numbers))
    if len(shapes) != count:
        raise ValueError(f"this table has {count} inputs")
    return tuple(shapes)


def _edits(bench: Bench) -> dict[str, str]:
    """The numbers of the rows that were dropped from the preset's table, and the rows that were added."""
    if bench.study.data == bench.original:
        return {"drop": "", "add": ""}
    remaining = Counter(map(tuple, bench.study.data.values.tolist()))
    dropped = []
    for index, row in enumerate(map(tuple, bench.original.values.tolist())):
        remaining[row] -= 1
        if remaining[row] < 0:
            dropped.append(str(index))
    added = (",".join(map(links.text_of, row)) for row in remaining.elements())
    return {"drop": ",".join(dropped), "add": ";".join(added)}


def _edited(link: links.Link, data: Observations) -> Observations:
    def parse_rows(text: str) -> np.ndarray:
        rows = [[links.number(cell) for cell in row.split(",")] for row in text.split(";")]
        if any(len(row) != len(data.names) for row in rows):
            raise ValueError(f"each row needs {len(data.names)} numbers")
        return Observations(data.names, np.vstack([data.values, rows])).values

    rows = link.read("add", parse_rows, data.values)

    def without(text: str) -> Observations:
        dropped = [int(links.number(index, 0, len(data) - 1)) for index in text.split(",")]
        return Observations(data.names, np.delete(rows, dropped, axis=0))

    return link.read("drop", without, Observations(data.names, rows))


def is_shareable(bench: Bench) -> bool:
    """Whether the link holds all of the problem."""
    has_samples = any(each.family == "samples" for each in bench.study.inputs)
    return bench.preset != UPLOADED and not has_samples and len(str(_edits(bench))) < _LONGEST_EDITS


def parameters(bench: Bench) -> dict[str, Any]:
    study = bench.study
    methods = {"r": bench.r, "n": bench.n, "seed": bench.seed, "paths": bench.paths}
    if bench.preset == UPLOADED:
        return {"preset": UPLOADED, **methods}
    edits = _edits(bench)
    return {
        "preset": bench.preset,
        "kernel": format_kernel(study.kernel),
        "noise": study.noise_variance,
        "noisy": int(study.noisy),
        "input": ";".join(map(_format_input, study.inputs)),
        "axis": bench.axis,
        "threshold": bench.threshold,
        **methods,
        **(edits if len(str(edits)) < _LONGEST_EDITS else {}),
    }


def defaults(bench: Bench) -> dict[str, Any]:
    preset = DEFAULT_PRESET if bench.preset == UPLOADED else bench.preset
    return parameters(Bench.of_preset(preset)) | {"preset": DEFAULT_PRESET}


def read(link: links.Link) -> Bench:
    preset = link.one_of("preset", [*STUDIES, UPLOADED], DEFAULT_PRESET)
    if preset == UPLOADED:
        link.notices.append(
            "A link does not carry an uploaded table. Upload it again under 'Your own table'."
        )
        preset = DEFAULT_PRESET
    bench = Bench.of_preset(preset)
    study, data = bench.study, bench.study.data
    bench.study = replace(
        study,
        data=_edited(link, data),
        kernel=link.read("kernel", lambda text: parse_kernel(text, data.inputs), study.kernel),
        noise_variance=link.read("noise", lambda text: links.number(text, 0, 1e12), study.noise_variance),
        noisy=bool(link.one_of("noisy", (0, 1), int(study.noisy))),
        inputs=link.read("input", lambda text: _parse_inputs(text, len(study.inputs)), study.inputs),
    )
    bench.axis = link.one_of("axis", range(len(study.inputs)), bench.axis)
    bench.r = link.one_of("r", ATOMS, bench.r)
    bench.n = link.one_of("n", SAMPLES, bench.n)
    bench.seed = link.read("seed", lambda text: int(links.number(text, 0, 1e9)), 0)
    bench.paths = link.one_of("paths", range(MAX_PATHS + 1), 0)
    bench.threshold = link.read("threshold", links.number, None)
    return bench
