"""Train a model. The same command resumes an interrupted run."""

import argparse
import os
import shlex
import subprocess
import sys
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from lrd.cli.options import add_photo_arguments, add_reading_arguments, positive, whole, wholes, with_mask
from lrd.data.augment import AUGMENTATIONS
from lrd.errors import LrdError
from lrd.families.presets import PRESETS
from lrd.families.unet import UNetArchitecture
from lrd.nn.loss import SCHEDULES
from lrd.posterior.methods import method_names
from lrd.tasks.arrays import Regression
from lrd.tasks.segmentation import Segmentation
from lrd.training.recipes import Recipe
from lrd.training.runs import train
from lrd.training.supervised import unstandardised_run

_ARRAYS = "arrays"
_SHARE_OF_VARIANCE = 0.25
_OF_SOME_PRESETS = ("templates", "views", "crop", "favour")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "preset",
        choices=[*PRESETS, _ARRAYS],
        metavar="PRESET",
        help=f"{', '.join(PRESETS)}; or {_ARRAYS}, for an npz file of inputs and targets",
    )
    add("--data", type=Path, nargs="+", required=True, metavar="PATH", help="folders, zips, npz or idx files")
    add("--out", type=Path, required=True, metavar="FOLDER", help="where checkpoints and the model go")
    add("--credit", help="who made the data, for the model's card")
    add("--limits", help="where the model should not be trusted, for its card")
    add_photo_arguments(parser)

    add_reading_arguments(parser)

    add = parser.add_argument_group("changes to the preset").add_argument
    add("--method", choices=method_names(), help="the kind of weight uncertainty")
    add("--rank", type=whole, help="columns of the head's factor; 0 trains a diagonal head alone")
    add("--templates", type=whole, help="learned factors that the head mixes; 0 predicts it by convolution")
    add("--members", type=positive, help="networks in an ensemble")
    add("--dropout", type=float, help="the dropout rate")
    add("--widths", type=wholes, metavar="W1,W2,...", help="channels at each level of the U-Net")
    add("--size", type=wholes, metavar="HxW", help="the size that pictures are cropped and scaled to")
    add("--hide", type=wholes, metavar="TOP,BOTTOM,LEFT,RIGHT", help="the box to inpaint, in pixels")
    add("--classes", type=positive, metavar="N", help="for segmentation: the masks hold labels 0 to N − 1")
    add("--unknown-label", type=int, metavar="LABEL", help="for segmentation: it marks unlabelled pixels")
    add("--steps", type=positive, help="steps for each network")
    add("--batch-size", type=positive, help="examples in a step, over all devices")
    add("--learning-rate", type=float, help="at its peak")
    add(
        "--reference-variance",
        type=float,
        help="the mean squared error to expect; for arrays, over their variance",
    )
    add("--schedule", choices=SCHEDULES, help="how the loss's terms are weighted over time")
    add("--augmentation", help=f"{', '.join(AUGMENTATIONS)}; or crops, for segmentation")
    add("--exclude-digit", type=whole, help="leave this label out of MNIST")
    add("--views", type=positive, help="for a photo model: the random crops of each picture")
    add("--crop", type=positive, metavar="SIDE", help="for a photo model: the side of those crops")
    add("--favour", metavar="TEXT", help="for a photo model: more views of pictures with this in their path")
    add("--seed", type=whole)

    add = parser.add_argument_group("hardware").add_argument
    add("--accelerator", choices=("auto", "cpu", "cuda", "mps"), default="auto")
    add("--devices", type=positive, default=1, help="GPUs, or CPU processes, on each node")
    add("--nodes", type=positive, default=1)
    add("--workers", type=whole, default=0, help="processes that read data for each device")
    add("--checkpoint-every", type=positive, default=100, metavar="STEPS")


def _array_recipe(path: Path, out: Path, layout: str | None) -> Recipe:
    earlier = (unstandardised_run(out) or {}).get("architecture", {})
    variance = earlier.get("reference_variance", _SHARE_OF_VARIANCE)
    return Recipe(Regression.posed_by(path, layout), UNetArchitecture(reference_variance=variance))


def _recipe(args: argparse.Namespace) -> Recipe:
    recipe = (
        _array_recipe(args.data[0], args.out, args.layout) if args.preset == _ARRAYS else PRESETS[args.preset]
    )
    task = recipe.task
    if args.size:
        if len(args.size) > 2:
            raise LrdError("--size takes one number, or a height and a width")
        task = task.resized(args.size[0], args.size[-1])
    if args.hide:
        if len(args.hide) != 4:
            raise LrdError("--hide takes four numbers: top, bottom, left and right")
        task = task.with_box(args.hide)
    if args.classes or args.unknown_label is not None:
        if not task.likelihood.has_labels:
            raise LrdError(f"--classes and --unknown-label are for segmentation, not for {args.preset}")
        task = Segmentation(task.kind, task.input_shape, args.classes or 1, unknown_label=args.unknown_label)
    task = with_mask(task, args).resized(*task.input_shape[1:]) if args.mask else task
    for name in _OF_SOME_PRESETS:
        if getattr(args, name) is not None and not (
            hasattr(recipe, name) or hasattr(recipe.architecture, name)
        ):
            raise LrdError(f"{args.preset} has no setting --{name}")

    def given(settings: Any) -> dict[str, Any]:
        return {f.name: value for f in fields(settings) if (value := getattr(args, f.name, None)) is not None}

    architecture = replace(recipe.architecture, **given(recipe.architecture))
    return replace(recipe, task=task, architecture=architecture, **given(recipe))


def _needs_relaunch(args: argparse.Namespace) -> bool:
    """Fabric starts its other processes by running the main script again, and `lrd.exe` has none."""
    main = getattr(sys.modules["__main__"].__spec__, "name", None)
    return args.devices > 1 and main != "lrd.__main__" and "LOCAL_RANK" not in os.environ


def run(args: argparse.Namespace) -> int:
    recipe = _recipe(args)
    if _needs_relaunch(args):
        return subprocess.run([sys.executable, "-m", "lrd", *args.arguments], check=False).returncode
    train(
        recipe,
        args.data,
        args.out,
        credit=args.credit,
        limits=args.limits,
        command=shlex.join(["lrd", *args.arguments]),
        accelerator=args.accelerator,
        devices=args.devices,
        nodes=args.nodes,
        workers=args.workers,
        checkpoint_every=args.checkpoint_every,
        trunk=args.trunk,
        layout=args.layout,
        value_range=args.value_range,
    )
    return 0
