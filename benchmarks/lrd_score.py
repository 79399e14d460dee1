"""The time that `lrd.score` takes on many small examples, and its time and memory on one photograph.

python benchmarks/lrd_score.py
"""

import resource
import time

import torch

import lrd


def timed(label: str, prediction: object, target: torch.Tensor, **options: object) -> None:
    start = time.process_time()
    lrd.score(prediction, target, **options)
    print(f"{label}: {time.process_time() - start:.1f} s", flush=True)


def peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def main() -> None:
    torch.manual_seed(0)
    small = lrd.LowRankGaussian(torch.randn(100, 256), torch.randn(100, 256, 8), torch.ones(100, 256))
    truths = small.sample().view(100, 16, 16)
    timed("100 Gaussians of 16×16", small, truths)
    timed("64 samples of each", small.sample((64,)).view(64, 100, 16, 16), truths, shape=(16, 16))

    example = lrd.shipped_examples("photo-colorization")["van"]
    x, truth = (
        torch.nn.functional.interpolate(t[None], (768, 1024))[0] for t in (example.input, example.truth)
    )
    u = lrd.load("photo-colorization").predict(x)
    print(f"Predicted {u.joint.size:,} entries: peak {peak_gigabytes():.2f} GB")
    timed("The photograph", u, truth)
    print(f"Scored: peak {peak_gigabytes():.2f} GB")


if __name__ == "__main__":
    main()
