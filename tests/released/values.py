"""The few dozen numbers that stand for a prediction, and how they are compared with a release's."""

from dataclasses import dataclass

import pytest
import torch
from torch import nn

import lrd
from lrd import reproduction
from utpa_sim import gp

from .programs import require_pretrained_trunk

SHIPPED = [
    *(f"mnist-inpainting/{method}" for method in ("dropout", "svi", "ensemble", "mixture", "wide")),
    *(f"{name}/dropout" for name in ("mnist-inpainting-no-2", "face-inpainting", "face-colorization")),
    *(f"{name}/dropout" for name in ("flower-colorization", "optical-flow", "nuclei-segmentation")),
    *(f"photo-{name}/dropout" for name in ("colorization", "inpainting")),
]
# The networks that the stored heads of `lrd.fit` belong to. Their arithmetic is exact on any machine.
NETWORKS = {"residual": lambda x: x.flip(-1) / 2, "residual-logits": lambda x: 8 * x - 4}


@dataclass(frozen=True, kw_only=True)
class Outside(lrd.Architecture, family="outside"):
    """A user's own family, written as the manual shows."""

    width: int = 4

    def build(self, task):
        layers = nn.Conv2d(task.feature_channels, self.width, 3, padding=1), nn.ReLU(), nn.Dropout2d(0.2)
        head = lrd.LowRankHead(self.width, task.output_channels, self.rank)
        return lrd.Network(task, nn.Sequential(*layers), head)


def some(values):
    """Five entries, spread evenly."""
    flat = torch.as_tensor(values).detach().flatten().double().nan_to_num(-1)
    picked = flat[torch.linspace(0, len(flat) - 1, 7).long()[1:-1]] if len(flat) > 5 else flat
    return [float(f"{value:.7g}") for value in picked]


def of_uncertainty(u, target, has_labels=False):
    joint = u.joint
    vectors, singular_values = joint.directions(3)
    values = {
        "size and rank": [joint.size, joint.rank],
        "mean": some(joint.mean),
        "variance": some(joint.variance),
        "aleatoric": some(u.aleatoric.variance),
        "epistemic": some(u.epistemic.variance),
        "singular values": some(singular_values),
        "first direction": some(vectors[:, 0].abs()),
        "sd of the sum": some(joint.linear(torch.ones(joint.size)).stddev),
    }
    if has_labels:
        return values | {"probability": some(u.probability), "area": some(u.area_interval(0.9))}
    low, high = u.interval(0.9)
    return values | {
        "low": some(low),
        "high": some(high),
        "region": some(u.region_interval(torch.ones_like(low, dtype=torch.bool), 0.9)),
        "log_prob": some(joint.log_prob(target, missing="marginalize")),
    }


def of_model(name, model, x, truth):
    is_photo, has_labels = "photo" in name, "segmentation" in name or "logits" in name
    u = model.predict(x, samples=8, rank=8, seed=3, **({"max_pixels": 128 * 96} if is_photo else {}))
    if is_photo:
        target = u.task.select(u.task.truth_from(truth))
    else:
        target = truth.flatten() if has_labels or name in NETWORKS else model.task.select(truth)
    values = of_uncertainty(u, target, has_labels)
    if is_photo:
        values["full size"] = some(u.full_size())
    if "mixture" in name:
        values["mixture"] = some(u.mixture.log_prob(target))
        values["weights"] = some(u.mixture.weights.topk(3).values)
    if model.familiarity is not None:
        values["novelty"] = some(model.novelty(x))
        values["share below 1"] = some(model.familiarity.share_below(1.0))
    return values


def of_shipped_model(name, key=None):
    task, method = name.split("/")
    examples = lrd.shipped_examples(task)
    example = examples[key or max(examples)]
    model = lrd.load(task, method=method)
    if not task.startswith(("photo", "nuclei")):  # b2fdc05 shipped the others with no calibration
        model = model.uncalibrated()
    return of_model(name, model, example.input, example.truth)


def load_stored(folder, name):
    """A stored model. The one named `wide` is in the mixture's folder."""
    if name == "photo-calibrated":
        require_pretrained_trunk()
    if name == "wide":
        return lrd.load(folder / "mixture", method="wide")
    model = lrd.load(folder / name, network=NETWORKS.get(name))
    return model.without_trunk() if name == "photo" else model


def example_for(name):
    """An input and its truth for a stored model."""
    side = 64 if "photo" in name else 8
    picture = torch.linspace(0, 9, 3 * side * side).sin().abs().view(3, side, side)
    grey = picture[:1]
    if "photo" in name:
        torn = picture.clone()
        torn[:, 20:36, 24:44] = torch.nan
        return torn, picture
    if "segmentation" in name or "logits" in name:
        return grey if "logits" in name else picture, (grey > 0.6).float()
    if "flow" in name:
        return torch.cat([picture, picture.roll(1, -1)]), picture[:2]
    return grey, picture if "colorization" in name else grey


def of_prediction(path):
    saved = lrd.load_prediction(path)
    has_labels = "labels" in path.name
    values = of_uncertainty(saved.uncertainty, saved.task.select(saved.truth), has_labels)
    if "photo" in path.name:
        values["full size"] = some(saved.uncertainty.full_size())
    return values | {"input": some(saved.input), "truth": some(saved.truth)}


def verdicts_of(part, folder):
    return [bool(holds) for _, holds, _ in reproduction.claims(reproduction.read(part, folder))]


def of_gp(path):
    model, doses = gp.load(path), {"dose": [0.3, 2.1, 5.0]}
    mean, variance = model.predict(doses, noisy=True)
    return {"mean": some(mean), "variance": some(variance), "evidence": some(model.log_marginal_likelihood())}


def to_rounding(values):
    """Each list to 0.1 %, or to 0.01 % of its largest number, which allows for another CPU's float32."""
    return {
        name: pytest.approx(numbers, rel=1e-3, abs=1e-4 * max(map(abs, numbers)) + 1e-12)
        for name, numbers in values.items()
    }


def differences(then, now, path=""):
    """Where JSON has lost a key or changed a value. It may gain keys, and reword a method."""
    if path.endswith(("/command", "/hardware")) or (path.endswith("/method") and " " in then and now):
        return []
    if isinstance(then, dict) and isinstance(now, dict):
        return [d for key in then for d in differences(then[key], now.get(key, "missing"), f"{path}/{key}")]
    if isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        return [d for pair in zip(then, now, strict=True) for d in differences(*pair, path)]
    if isinstance(then, float):
        # Rounding can move a true value across the end of an interval.
        then = pytest.approx(then, rel=1e-3, abs=0.01 if "/coverage" in path else 1e-5)
    return [] if now == then else [f"{path} was {then}, and is {now}"]
