"""Store a file of every format that a release writes, and the values that they give.

Run `python -m tests.released.store RELEASE` at the release's commit. Never regenerate an earlier one's files.
"""

import contextlib
import io
import json
import re
import shutil
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image
from safetensors.numpy import save_file
from scipy.ndimage import gaussian_filter

import lrd
from utpa_sim import gp

from . import runs, values
from .programs import ROOT, output_of


def blobs(shape, blur=1.5):
    noise = gaussian_filter(np.random.default_rng(shape).normal(size=shape), blur, axes=(-2, -1))
    return np.uint8(np.clip(128 + 70 * noise / noise.std(), 0, 255))


def write_data():
    np.savez("grey.npz", images=blobs((90, 8, 8)))
    np.savez("colour.npz", images=blobs((30, 3, 8, 8)))
    np.savez("arrays.npz", inputs=blobs((20, 1, 8, 8)), targets=np.int16(blobs((20, 1, 8, 8), 1)) + 1000)
    with zipfile.ZipFile("cells.zip", "w") as cells:
        for number, picture in enumerate(blobs((40, 8, 8))):
            for folder, pixels in (("images", picture), ("masks", picture > 150)):
                Image.fromarray(pixels).save(png := io.BytesIO(), "PNG")
                cells.writestr(f"{folder}/{number}.png", png.getvalue())
    Path("album").mkdir()
    Image.fromarray(blobs((3, 64, 64), 6).transpose(1, 2, 0)).save("album/blobs.png")


def write_checkpoints():
    for name, (run, _, done) in runs.RUNS.items():
        with runs.counting_steps():
            run(f"models/{name}")
        with runs.counting_steps(kill_after=done), contextlib.suppress(runs.Killed):
            run(f"killed/{name}")


def write_models():
    few = f"lrd train mnist-inpainting --data colour.npz {runs.TINY} --templates 0"
    for method in ("svi", "ensemble", "none", "laplace", "swag"):
        output_of(f"{few} --method {method} --members 2 --out models/{method}")
    output_of(f"lrd train flower-colorization --data colour.npz {runs.TINY} --out models/colorization")
    output_of(f"lrd train optical-flow --data colour.npz {runs.TINY} --out models/flow")
    Path("models/flow/novelty.safetensors").unlink()  # six times the size of the weights
    output_of(f"lrd train arrays --data arrays.npz {runs.TINY} --out models/arrays")
    output_of(f"lrd train nuclei-segmentation --data cells.zip {runs.TINY} --out models/segmentation")
    output_of(
        "lrd calibrate models/segmentation --data cells.zip --split all --out models/segmentation-calibrated"
    )
    output_of("lrd calibrate models/unet --data grey.npz --split train --out models/unet-calibrated")

    x = runs.grey_pictures()
    lrd.fit_laplace(lrd.load("models/none"), x, x).save("models/fit-laplace")
    lrd.fit_swag(lrd.load("models/none"), x, x, every_layer=True).save("models/fit-swag")
    labels = lrd.fit(values.NETWORKS["residual-logits"], x, x > 0.55, rank=2, steps=10, logits=True)
    labels.with_novelty(x[:8], x[8:16]).save("models/residual-logits")

    task = lrd.load("models/unet").task
    lrd.train(lrd.Recipe(task, values.Outside(rank=2), steps=6), "colour.npz", "models/outside")
    architecture = lrd.MixtureArchitecture(components=3, rank=2, width=8)
    mixture = lrd.train(lrd.Recipe(task, architecture, steps=6), "grey.npz", "run")
    for weight in mixture.networks[0].parameters():
        if weight.numel() > 10_000:  # the decoder's size is fixed, and rounded weights compress well
            weight.data = (weight.data * 16).round() / 16
    mixture.calibrated(x, x).save("models/mixture")
    shutil.rmtree("run")

    whole = torch.from_numpy(blobs((12, 3, 64, 64), 6)) / 255
    torn = whole.masked_fill(values.example_for("photo")[0].isnan(), torch.nan)
    lrd.load("models/photo").calibrated(torn, whole).with_novelty(torn[:8], torn[4:]).save(
        "models/photo-calibrated"
    )


def write_predictions():
    Path("predictions").mkdir()
    sources = {"plain": "unet", "calibrated": "unet-calibrated", "labels": "segmentation-calibrated"}
    sources |= {"mixture": "mixture", "residual": "residual", "photo": "photo-calibrated"}
    for kind, name in sources.items():
        model, (x, truth) = values.load_stored(Path("models"), name), values.example_for(name)
        lrd.Prediction.of(model, x, truth, samples=4, rank=3).save(f"predictions/{kind}.safetensors")
    rng = np.random.default_rng(0)
    shapes = {"means": (4, 2, 5, 6), "variances": (2, 5, 6), "factors": (4, 2, 5, 6, 2), "truth": (2, 5, 6)}
    arrays = {name: rng.random(shape, np.float32) for name, shape in (shapes | {"input": (5, 6)}).items()}
    arrays["truth"][0, 0, 0] = np.nan
    save_file(arrays, "predictions/samples.safetensors")
    last = {name: np.moveaxis(arrays[name], -3, -1) for name in ("means", "variances", "truth")}
    np.savez("predictions/samples.npz", **last, input=arrays["input"], layout="THWC")


def write_json(path, sections):
    """One line for each list of numbers."""
    text = json.dumps(sections, indent=1, ensure_ascii=False)
    Path(path).write_text(re.sub(r"\s*\n {3,}|\n  (?=\])", "", text) + "\n", "utf-8")


def write_lrd():
    write_data()
    write_checkpoints()
    write_models()
    write_predictions()
    Path("evaluations").mkdir()
    for name, command in runs.EVALUATIONS.items():
        output_of(f"{command} --out evaluations/{name}.json")
    shutil.copytree(ROOT / "assets/reproductions", "reproductions", ignore=shutil.ignore_patterns("utpa*"))

    names = [*sorted(path.name for path in Path("models").iterdir()), "wide"]
    models = {name: values.load_stored(Path("models"), name) for name in names}
    write_json("models.json", {n: values.of_model(n, m, *values.example_for(n)) for n, m in models.items()})
    files = [*sorted(Path("predictions").iterdir()), *Path("models").glob("*/example.safetensors")]
    write_json("predictions.json", {path.as_posix(): values.of_prediction(path) for path in files})
    write_json("shipped.json", {name: values.of_shipped_model(name) for name in values.SHIPPED})
    pairs = lrd.shipped_examples("photo-flow")
    write_json("photo-flow.json", {key: values.of_shipped_model("photo-flow/dropout", key) for key in pairs})
    parts = sorted(path.stem.removeprefix("lrd-") for path in Path("reproductions").iterdir())
    write_json("claims.json", {part: {"holds": values.verdicts_of(part, Path())} for part in parts})


def write_utpa():
    rng, dose = np.random.default_rng(0), np.linspace(0, 4, 17)
    table = pd.DataFrame({"dose": dose, "response": np.sqrt(dose) + rng.normal(0, 0.05, 17), "sd": 0.05})
    table.round(3).to_csv("table.csv", index=False)
    output_of(f"{runs.CURVE} --check --save command-model.json")
    for name, command in runs.UTPA_COMMANDS.items():
        Path(f"{name}.json").write_text(output_of(f"{command} --json"), "utf-8")
    output_of(f"{runs.REPORT} --report report.html --report report.xlsx")

    kernel = (
        gp.Matern(2.5, 1, 2) * gp.Periodic(1, 3, 5) + gp.RationalQuadratic(0.1, 1, 2) + gp.Linear(0.1) + 0.5
    )
    inputs, bars = table[["dose"]], {"target_sd": table.sd, "input_sd": 0.01}
    models = {
        "exact-model.json": gp.GaussianProcess(kernel, 0.01, mean=0.5, normalize=True),
        "sparse-model.json": gp.GaussianProcess(gp.SquaredExponential(1, [1.5]), 0.01, inducing=5),
    }
    for name, model in models.items():
        model.fit(inputs, table.response, **bars).save(name)
    write_json("models.json", {path.name: values.of_gp(path) for path in sorted(Path().glob("*-model.json"))})


if __name__ == "__main__":
    release = sys.argv[1]
    for package, write in {"utpa_sim": write_utpa, "lrd": write_lrd}.items():
        folder = ROOT / "tests" / package / "stored" / release
        folder.mkdir()
        with contextlib.chdir(folder):
            write()
