"""A class at once: many visitors drag, change images and upload files against one local server.

    python benchmarks/classroom.py [--visitors 30] [--seconds 300] [--prepared]

One more visitor keeps a long fit running throughout. It fails on any error in a page or in the server's log,
on one visitor's text in another's page, on two results for the same settings, on one result for different
settings or uploads, on memory past 3 GB, and if over 5 % of the actions take longer than 2 s.

The class meets a server that has just started; or with --prepared, one that `--classroom` has made ready.
"""

import argparse
import io
import random
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import psutil
from PIL import Image
from serving import APP, Server, served
from visitor import Visitor

import lrd
from uncertainty_lab.images.catalogue import TASKS

MOST_BYTES, MOST_WAIT_S, MOST_PREPARATION_S = 3e9, 2, 600
PAUSE_S, DRAG_S = (2, 6), 1
GALLERIES = {task: list(lrd.shipped_examples(task)) for task in TASKS if task in lrd.shipped_models()}
SMALL_TASKS = [task for task in GALLERIES if not task.startswith("photo")]
VIEWS = ["Walk", "Probe", "Reveal", "Sample", "Measure", "Compare"]


class Step(NamedTuple):
    """What a visitor does next, the settings whose result they then expect, and a drag that comes first."""

    act: Callable[[], object]
    settings: Any = None
    drag: Callable[[], list[float]] | None = None


def own_picture(number: int) -> bytes:
    """A photograph's worth of pixels, in colours that no other visitor has."""
    coarse = Image.fromarray(np.random.default_rng(number).integers(0, 256, (6, 8, 3), np.uint8))
    content = io.BytesIO()
    coarse.resize((1600, 1200), Image.Resampling.BICUBIC).save(content, "JPEG")
    return content.getvalue()


def images(visitor: Visitor, number: int, rng: random.Random) -> Iterator[Step]:
    rank = "64"
    for task in rng.sample(SMALL_TASKS, 2):
        yield Step(partial(visitor.enter, "explorer_task", TASKS[task].title))
        for image in rng.choices(GALLERIES[task], k=2):
            yield Step(partial(visitor.click, "explorer_gallery", image), (task, image, rank))
            rank = rng.choice(["4", "16", "64"])
            yield Step(partial(visitor.slide, "explorer_rank", rank), (task, image, rank))
        yield Step(partial(visitor.press, "explorer_view", rng.choice(VIEWS)))
        yield Step(partial(visitor.press, "explorer_view", "Overview"), (task, image, rank))


def explore(visitor: Visitor, rng: random.Random) -> Iterator[Step]:
    yield Step(partial(visitor.press, "explorer_view", rng.choice(["Walk", "Probe", "Sample"])))
    yield Step(partial(visitor.press, "explorer_view", "Reveal"))
    for _ in range(2):
        yield Step(partial(visitor.push, "Reveal the best pixel"))


def photographs(visitor: Visitor, number: int, rng: random.Random) -> Iterator[Step]:
    for image in rng.choices(GALLERIES["photo-colorization"], k=2):
        yield Step(partial(visitor.click, "explorer_gallery", image), ("photograph", image))
    yield from explore(visitor, rng)


def own_photograph(visitor: Visitor, number: int, rng: random.Random) -> Iterator[Step]:
    upload = partial(visitor.upload, "explorer_file_Your picture", "photo.jpg", own_picture(number))
    yield Step(upload, ("upload", number))
    yield from explore(visitor, rng)


def gaussian_process(visitor: Visitor, number: int, rng: random.Random) -> Iterator[Step]:
    settings: dict[str, Any] = {}
    stops: dict[str, Any] = {
        "lengthscale.0.0": [1.0, 1.5, 2.5],
        "mean.0": [-2.0, 1.0, 3.0],
        "n": ["1,000", "128,000", "512,000"],
    }
    for key in rng.choices(list(stops), k=6):
        value = settings[key] = rng.choice(stops[key])
        drag = None if key == "n" else partial(visitor.drag, key, value, DRAG_S)
        yield Step(partial(visitor.slide, key, value), ("gp", *sorted(settings.items())), drag)
    table = f"x,pupil{number}z\n" + "\n".join(f"{x},{np.sin(x / 9 + number)}" for x in range(60))
    yield Step(partial(visitor.upload, "observations.file", "table.csv", table.encode()), ("table", number))


def calculator(visitor: Visitor, number: int, rng: random.Random) -> Iterator[Step]:
    for formula in rng.choices(["a + b", "a * b", "a / b", "exp(a) - b", "hypot(a, b)"], k=4):
        yield Step(partial(visitor.enter, "formula", f"pupil{number}z = {formula}"), ("formula", formula))


# What a visitor does, on which page and with which parameters, and how often.
VISITS = [
    (images, "", "task=mnist-inpainting", 2),
    (photographs, "", "task=photo-colorization", 1),
    (own_photograph, "", "task=photo-colorization&source=upload", 1),
    (gaussian_process, "gaussian_process", "", 3),
    (calculator, "calculator", "formula=a-b&in.a=normal(1,0.1)&in.b=normal(2,0.1)", 1),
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
        self.waits: dict[str, list[float]] = defaultdict(list)
        self.redraws: list[float] = []
        self.seen: dict[Any, list[tuple[str, ...]]] = defaultdict(list)

    def pause(self, rng: random.Random) -> bool:
        """Whether the lesson is still on."""
        time.sleep(max(0.0, min(rng.uniform(*PAUSE_S), self.end - time.monotonic())))
        return time.monotonic() < self.end

    def attend(self, number: int) -> None:
        rng = random.Random(number)
        while self.pause(rng):
            steps, page, query, _ = rng.choices(VISITS, [visit[-1] for visit in VISITS])[0]
            waits, start = self.waits[steps.__name__], time.monotonic()
            visitor = Visitor(self.url, page, query)
            waits.append(time.monotonic() - start)
            self.check(visitor, number, None)
            for act, settings, drag in steps(visitor, number, rng):
                if not self.pause(rng):
                    break
                self.redraws.extend(drag() if drag else [])
                start = time.monotonic()
                act()
                waits.append(time.monotonic() - start)
                self.check(visitor, number, settings)
            visitor.close()

    def keep_fitting(self) -> None:
        """The concrete table's 1,030 rows, again and again. A fit that outlasts the lesson is left."""
        with suppress(TimeoutError):
            while time.monotonic() < self.end:
                query = f"preset=concrete&noise={random.uniform(0.05, 0.1)}"  # a fit that is not in the cache
                visitor = Visitor(self.url, "gaussian_process", query, deadline=self.end)
                visitor.push("Fit hyperparameters")
                self.faults += visitor.errors()
                visitor.close()

    def check(self, visitor: Visitor, number: int, settings: Any) -> None:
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
    """Of the server and its workers."""
    server, total = psutil.Process(pid), 0
    for process in [server, *server.children()]:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total


def seconds_until_ready(server: Server) -> float:
    start = time.monotonic()
    while "Ready for the class" not in (log := server.log.read_text()):
        if "Traceback" in log or time.monotonic() - start > MOST_PREPARATION_S:
            raise RuntimeError(f"the server did not get ready:\n{log}")
        time.sleep(0.5)
    return time.monotonic() - start


def spread(waits: list[float]) -> str:
    median, most = np.quantile(waits, [0.5, 0.95])
    slow = np.mean(np.array(waits) > MOST_WAIT_S)
    return f"{len(waits):,}, median {median:.2f} s, 95 % within {most:.2f} s, {slow:.1%} over 2 s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--visitors", type=int, default=30)
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--prepared", action="store_true")
    args = parser.parse_args()

    command = [*APP[:-1], "--classroom", APP[-1]] if args.prepared else APP
    with served(command) as server, ThreadPoolExecutor(args.visitors + 1) as pool:
        if args.prepared:
            print(f"The server was ready after {seconds_until_ready(server):.0f} s", flush=True)
        for _, page, query, _ in VISITS:  # The teacher opens each page beforehand.
            Visitor(server.url, page, query).close()
        lesson, memory = Class(server.url, args.seconds), []
        visits = [pool.submit(lesson.attend, number) for number in range(args.visitors)]
        visits.append(pool.submit(lesson.keep_fitting))
        while not all(visit.done() for visit in visits):
            memory.append(resident_bytes(server.pid))
            time.sleep(0.5)
        lesson.faults += [repr(visit.exception()) for visit in visits if visit.exception()]
        if "Traceback" in (log := server.log.read_text()):
            lesson.faults.append(log)

    repeats, waits = lesson.compare(), [wait for each in lesson.waits.values() for wait in each]
    print(f"Actions by {args.visitors} visitors: {spread(waits)}; {repeats} repeated earlier settings")
    for name, each in lesson.waits.items():
        print(f"  {name}: {spread(each)}")
    print(f"Redraws while dragging: {spread(lesson.redraws)}")
    peaks = ", ".join(f"{part.max() / 1e9:.2f}" for part in np.array_split(np.array(memory), 5))
    print(f"Peak memory in each fifth of the run: {peaks} GB")
    if max(memory) > MOST_BYTES:
        lesson.faults.append("memory passed 3 GB")
    if np.quantile(waits, 0.95) > MOST_WAIT_S:
        lesson.faults.append("over 5 % of the actions took over 2 s")
    print(f"Faults: {len(lesson.faults)}", *lesson.faults[:20], sep="\n")
    raise SystemExit(bool(lesson.faults))


if __name__ == "__main__":
    main()
