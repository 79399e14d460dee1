"""A fitted model as JSON: its settings and its data, from which loading solves it again."""

import json
from typing import Any

import numpy as np

from utpa_sim.errors import TooLargeError, UncertaintyError
from utpa_sim.gp.fitting.conditioning import Fit, Prior
from utpa_sim.gp.kernels.base import FAMILIES, Constant, Kernel, Pair, Product, Sum, arguments_of, family_name
from utpa_sim.gp.observations import Names, Observations

FORMAT, VERSION = "utpa-gp", 2
MOST_BYTES = 200_000_000
MOST_KERNELS = 32
_PAIRS: dict[str, type[Pair]] = {"+": Sum, "*": Product}
_CONSTANT = "1"  # No kernel in a formula can have this name.


def to_json(fit: Fit) -> str:
    posterior, data = fit.posterior, fit.data
    if callable(posterior.mean):
        raise UncertaintyError(
            "a prior mean that is a function cannot be saved: subtract it from the targets instead"
        )
    content = {
        "format": FORMAT,
        "version": VERSION,
        **fit.prior._asdict(),
        "kernel": _kernel_content(posterior.kernel),
        "input_names": data.input_names,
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
    return {"name": family_name(kernel), "settings": arguments_of(kernel)}


def _check_size(size: int) -> None:
    if size > MOST_BYTES:
        raise TooLargeError(f"a saved model can have at most {MOST_BYTES // 10**6} MB")


def from_json(text: str | bytes) -> tuple[dict[str, Any], Observations]:
    """The arguments of the model, and its data."""
    _check_size(len(text))
    try:
        content = json.loads(text)
    except (ValueError, RecursionError):
        raise UncertaintyError("this is not a saved Gaussian process, or it is cut short") from None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise UncertaintyError("this is not a saved Gaussian process")
    if content.get("version") not in (1, VERSION):
        raise UncertaintyError(
            f"the model was saved in version {content.get('version')!r:.20} of the format, and this "
            f"release reads versions 1 and {VERSION}"
        )
    if content["version"] == 1:
        content |= {"estimated": None, "noise_profile": ()}
    try:
        settings = {name: content[name] for name in (*Prior._fields, "inducing")}
        if not isinstance(settings["normalize"], bool):
            raise TypeError
        data = Observations.of_arrays(
            *(content[key] for key in ("inputs", "targets", "target_sd", "input_sd"))
        )
        data.input_names, data.target_name = _names(content, data.inputs.shape[1])
        return settings | {"kernel": _kernel(content["kernel"], [])}, data
    except KeyError as error:
        raise UncertaintyError(f"the saved model is damaged: it has no {error}") from None
    except TypeError:
        raise UncertaintyError("the saved model is damaged: an entry is of the wrong kind") from None


def _names(content: dict[str, Any], count: int) -> tuple[Names | None, str | None]:
    names, target_name = tuple(content["input_names"] or ()), content["target_name"]
    is_text = all(isinstance(text, str) for text in (*names, "" if target_name is None else target_name))
    if not is_text or (names and {len(names), len(set(names))} != {count}):
        raise UncertaintyError(f"expected a different name for each of the {count} inputs, as text")
    return names or None, target_name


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
