"""A fitted model as JSON: its settings and its data, from which loading solves it again."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from utpa_sim.errors import TooLargeError, UncertaintyError
from utpa_sim.gp.fitting.conditioning import Fit
from utpa_sim.gp.kernels.base import FAMILIES, Constant, Kernel, Pair, Product, Sum, family_name
from utpa_sim.gp.observations import TrainingData

FORMAT, VERSION = "utpa-gp", 1
MOST_BYTES = 200_000_000
MOST_KERNELS = 32
_PAIRS: dict[str, type[Pair]] = {"+": Sum, "*": Product}
_CONSTANT = "1"  # No kernel in a formula can have this name.


def to_json(fit: Fit, normalize: bool) -> str:
    posterior, data = fit.posterior, fit.data
    if callable(posterior.mean):
        raise UncertaintyError(
            "a prior mean that is a function cannot be saved: subtract it from the targets instead"
        )
    content = {
        "format": FORMAT,
        "version": VERSION,
        "kernel": _kernel_content(posterior.kernel),
        "noise_variance": posterior.noise_variance,
        "mean": posterior.mean,
        "normalize": normalize,
        "input_names": data.names,
        "target_name": data.target_name,
        "inducing": posterior.inputs if fit.is_sparse else None,
        "inputs": data.inputs,
        "targets": data.targets,
        "input_sd": data.input_sd,
        "target_sd": data.target_sd,
    }
    _kernel(content["kernel"], [])  # What could not be loaded is refused here.
    text = json.dumps(content, default=lambda array: np.asarray(array, float).tolist(), separators=(",", ":"))
    _check_size(len(text))
    return text


def _kernel_content(kernel: Kernel) -> dict[str, Any]:
    if isinstance(kernel, Pair):
        name = "+" if isinstance(kernel, Sum) else "*"
        return {"name": name, "parts": [_kernel_content(kernel.left), _kernel_content(kernel.right)]}
    if type(kernel) is Constant:
        return {"name": _CONSTANT, "settings": {"variance": kernel.variance}}
    name = family_name(kernel)
    return {"name": name, "settings": {key: getattr(kernel, key) for key in FAMILIES[name].parameters}}


def _check_size(size: int) -> None:
    if size > MOST_BYTES:
        raise TooLargeError(f"a saved model can have at most {MOST_BYTES // 10**6} MB, not {size / 1e6:,.0f}")


def read(path: str | os.PathLike[str]) -> bytes:
    try:
        with Path(path).open("rb") as file:
            _check_size(os.fstat(file.fileno()).st_size)
            return file.read(MOST_BYTES + 1)
    except OSError as error:
        raise UncertaintyError(f"Cannot read {str(path)!r}: {error.strerror}.") from None


def from_json(text: str | bytes) -> tuple[dict[str, Any], TrainingData]:
    """The arguments of the model, and its data."""
    _check_size(len(text))
    try:
        content = json.loads(text)
    except (ValueError, RecursionError):
        raise UncertaintyError("this is not a saved Gaussian process, or it is cut short") from None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise UncertaintyError("this is not a saved Gaussian process")
    if content.get("version") != VERSION:
        raise UncertaintyError(
            f"the model was saved in version {content.get('version')!r:.20} of the format, and this "
            f"release reads version {VERSION}"
        )
    try:
        settings = {name: content[name] for name in ("noise_variance", "mean", "normalize", "inducing")}
        if not isinstance(settings["normalize"], bool):
            raise TypeError
        data = TrainingData.of(*(content[name] for name in ("inputs", "targets", "target_sd", "input_sd")))
        data = data.named(content["input_names"], content["target_name"])
        return settings | {"kernel": _kernel(content["kernel"], [])}, data
    except KeyError as error:
        raise UncertaintyError(f"the saved model is damaged: it has no {error}") from None
    except TypeError:
        raise UncertaintyError("the saved model is damaged: an entry is of the wrong kind") from None


def _kernel(content: Any, seen: list[str]) -> Kernel:
    name = content["name"]
    seen.append(name)
    if len(seen) >= 2 * MOST_KERNELS:
        raise TooLargeError(f"a saved model can combine at most {MOST_KERNELS} kernels")
    if name in _PAIRS:
        return _PAIRS[name](*(_kernel(part, seen) for part in content["parts"]))
    if name == _CONSTANT:
        return Constant(**content["settings"])
    if name not in FAMILIES:
        raise UncertaintyError(f"the model needs the kernel {name!r:.40}: import the module that defines it")
    return FAMILIES[name].make(**content["settings"])
