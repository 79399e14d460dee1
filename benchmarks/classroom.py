"""A class at once: many visitors move sliders, change images and upload files against one local server.

    python benchmarks/classroom.py [--visitors 30] [--minutes 5]

It fails on any error in a page or in the server's log, on one visitor's text in another's page, on two
results for the same settings, on one result for different settings or uploads, and on memory past 2 GB.
It also times the command to the first drawn page, in Chromium.
"""

import argparse
import io
import random
import re
import statistics
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from serving import PATIENCE_S, chromium, served
from visitor import Visitor

import lrd
from uncertainty_lab.images.catalogue import TASKS

MOST_BYTES = 2e9
PAUSE_S = (2, 6)
# What a visitor does next, and the settings that they then expect to see the result of.
Step = tuple[Callable[[], object], Any]


def own_picture(number: int) -> bytes:
    """A photograph's worth of pixels, in colours that no other visitor has."""
    coarse = Image.fromarray(np.random.default_rng(number).integers(0, 256, (6, 8, 3), np.uint8))
    content = io.BytesIO()
    coarse.resize((1600, 1200), Image.Resampling.BICUBIC).save(content, "JPEG")
    return content.getvalue()


def images(visitor: Visitor, number: int, rng: random.Random) -> Iterator[Step]:
    titles = {name: text.title for name, text in TASKS.items() if name != "own"}
    rank = "64"
    for task in ["mnist-inpainting", *rng.sample(list(titles), 2)]:
        yield partial(visitor.enter, "explorer_task", titles[task]), None
        for image in rng.choices(list(lrd.shipped_examples(task)), k=2):
            yield partial(visitor.click, "explorer_gallery", image), (task, image, rank)
            rank = rng.choice(["4", "16", "64"])
            yield partial(visitor.slide, "explorer_rank", rank), (task, image, rank)
        view = rng.choice(["Walk", "Probe", "Reveal", "Sample", "Measure", "Compare"])
        yield partial(visitor.press, "explorer_view", view), None
        yield partial(visitor.press, "explorer_view", "Overview"), (task, image, rank)


def uploads(visitor: Visitor, number: int, rng: random.Random) -> Iterator[Step]:
    upload = partial(visitor.upload, "explorer_file_Your picture", "photo.jpg", own_picture(number))
    yield upload, ("upload", number, "64")
    for rank in rng.choices(["4", "16", "64"], k=2):
        yield partial(visitor.slide, "explorer_rank", rank), ("upload", number, rank)


def gaussian_process(visitor: Visitor, number: int, rng: random.Random) -> Iterator[Step]:
    settings: dict[str, Any] = {}
    stops = {
        "lengthscale.0.0": [1.0, 1.5, 2.5],
        "mean.0": [-2.0, 1.0, 3.0],
        "n": ["1,000", "128,000", "512,000"],
    }
    for key in rng.choices(list(stops), k=6):
        settings[key] = rng.choice(stops[key])
        yield partial(visitor.slide, key, settings[key]), ("gp", *sorted(settings.items()))
    table = f"x,pupil{number}z\n" + "\n".join(f"{x},{np.sin(x / 9 + number)}" for x in range(60))
    yield partial(visitor.upload, "observations.file", "table.csv", table.encode()), ("table", number)


def calculator(visitor: Visitor, number: int, rng: random.Random) -> Iterator[Step]:
    for formula in rng.choices(["a + b", "a * b", "a / b", "exp(a) - b", "hypot(a, b)"], k=4):
        yield partial(visitor.enter, "formula", f"pupil{number}z = {formula}"), ("formula", formula)


VISITS = [
    (images, "", ""),
    (uploads, "", "task=flower-colorization&source=upload"),
    (gaussian_process, "gaussian_process", ""),
    (calculator, "calculator", ""),
]


def figures(visitor: Visitor) -> tuple[str, ...]:
    """The page's numbers: its metrics, and its tables without their last column, which is a time."""
    rows = [
        row
        for block in visitor.all_of("markdown")
        for row in block.body.splitlines()
        if " s |" in row or " ms |" in row
    ]
    return (*(metric.body for metric in visitor.all_of("metric")), *(row.rsplit("|", 2)[0] for row in rows))


class Class:
    def __init__(self, url: str, seconds: float) -> None:
        self.url, self.end = url, time.monotonic() + seconds
        self.faults: list[str] = []
        self.waits: list[float] = []
        self.seen: dict[Any, list[tuple[str, ...]]] = defaultdict(list)

    def attend(self, number: int) -> None:
        rng = random.Random(number)
        while time.monotonic() < self.end:
            time.sleep(rng.uniform(*PAUSE_S))
            (steps, page, query), start = rng.choices(VISITS, [3, 1, 3, 1])[0], time.monotonic()
            visitor = Visitor(self.url, page, query)
            self.check(visitor, number, None, start)
            for act, settings in steps(visitor, number, rng):
                time.sleep(rng.uniform(*PAUSE_S))
                if (start := time.monotonic()) > self.end:
                    break
                act()
                self.check(visitor, number, settings, start)
            visitor.close()

    def check(self, visitor: Visitor, number: int, settings: Any, start: float) -> None:
        self.waits.append(time.monotonic() - start)
        self.faults += visitor.errors()
        if others := set(map(int, re.findall(rb"pupil(\d+)z", visitor.received))) - {number}:
            self.faults.append(f"visitor {number} was sent the text of {others}")
        if settings:
            self.seen[settings].append(figures(visitor))

    def compare(self) -> int:
        """How many results repeated an earlier one's settings."""
        for settings, results in self.seen.items():
            if len(set(results)) > 1 or not results[0]:
                self.faults.append(f"{settings} gave {set(results)}")
        if len({results[0] for results in self.seen.values()}) < len(self.seen):
            self.faults.append("different settings or uploads gave the same result")
        return sum(len(results) - 1 for results in self.seen.values())


def resident_bytes(pid: int) -> int:
    try:
        with Path(f"/proc/{pid}/status").open() as status:
            return 1024 * int(next(line for line in status if line.startswith("VmRSS")).split()[1])
    except FileNotFoundError:
        return 1024 * int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(pid)]))


def first_page_seconds() -> float:
    with chromium() as browser:
        page, start = browser.new_page(viewport={"width": 1280, "height": 720}), time.monotonic()
        with served() as server:
            page.goto(server.url)
            page.locator(".st-key-explorer_directions image").first.wait_for(timeout=PATIENCE_S * 1000)
            return time.monotonic() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--visitors", type=int, default=30)
    parser.add_argument("--minutes", type=float, default=5)
    args = parser.parse_args()
    print(f"From the command to the first drawn page: {first_page_seconds():.1f} s", flush=True)

    with served() as server, ThreadPoolExecutor(args.visitors) as pool:
        lesson, memory = Class(server.url, 60 * args.minutes), []
        visits = [pool.submit(lesson.attend, number) for number in range(args.visitors)]
        while not all(visit.done() for visit in visits):
            memory.append(resident_bytes(server.pid))
            time.sleep(0.2)
        lesson.faults += [repr(visit.exception()) for visit in visits if visit.exception()]
        if "Traceback" in (log := server.log.read_text()):
            lesson.faults.append(log)

    repeats, waits = lesson.compare(), sorted(lesson.waits)
    peaks = ", ".join(f"{part.max() / 1e9:.2f}" for part in np.array_split(np.array(memory), 5))
    print(
        f"{len(waits):,} actions by {args.visitors} visitors; {repeats} repeated an earlier result's settings"
    )
    print(
        f"Wait for an action: median {statistics.median(waits):.2f} s, 95 % within "
        f"{np.quantile(waits, 0.95):.1f} s"
    )
    print(f"The server's peak memory in each fifth of the run: {peaks} GB")
    if max(memory) > MOST_BYTES:
        lesson.faults.append("memory passed 2 GB")
    print(f"Faults: {len(lesson.faults)}", *lesson.faults[:20], sep="\n")
    raise SystemExit(bool(lesson.faults))


if __name__ == "__main__":
    main()
