"""The shipped sea-temperature model beside a deep ensemble and Laplace, on the same U-Net, recipe and months.

python tools/sea_samples.py sea-temperature.npz sea-months.npz
python benchmarks/lrd_sea.py sea-months.npz runs/sea-ensemble
"""

import argparse
from dataclasses import replace
from pathlib import Path

import lrd
from lrd.families.presets import PRESETS
from lrd.tasks.opening import open_data

NAME, SAMPLES, LEVEL = "sea-temperature", 16, 0.9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path, help="where the ensemble is trained, or found")
    args = parser.parse_args()

    recipe = PRESETS[NAME]
    splits = open_data([args.data], recipe.task)
    trained, held_out, (x, y) = (examples.batch(range(len(examples))) for examples in splits.values())
    members = replace(recipe.architecture, method="ensemble", rank=0)  # each gives a mean and a variance
    ensemble = lrd.train(replace(recipe, architecture=members), args.data, args.folder)
    models = {
        "LR+D head, MC dropout": lrd.load(NAME),
        "Ensemble of five": ensemble,
        "Laplace, on its first member": lrd.fit_laplace(lrd.load(args.folder, "none"), *trained),
    }
    for name, model in models.items():
        u = model.calibrated(*held_out, samples=SAMPLES).predict(x, SAMPLES)
        scores = lrd.score(u, y, levels=[LEVEL])
        found = {key: scores[key] for key in ("nll", "crps", "energy", "variogram", "rmse", "spread_skill")}
        found["pixels held"] = scores["coverage"][LEVEL]
        found["windows held"] = scores["region_coverage"][y[0].numel()][LEVEL]
        low, high = u.region_interval(~y.isnan(), LEVEL)
        found["a window's interval, K"] = float((high - low).mean())
        print(name, *(f"{key}: {value:.3f}" for key, value in found.items()), sep="; ", flush=True)


if __name__ == "__main__":
    main()
