"""Past a limit, the refusal names it and comes before the work: all in one process, under a cap on both."""

import gzip
import json
import struct
import subprocess
import sys
import zipfile
import zlib
from pathlib import Path

import numpy as np
import openpyxl
import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")

STORED = Path(__file__).parent / "lrd" / "stored" / "version-1"
CAPPED = """
import contextlib, io, json, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (1_500_000_000,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
import lrd, lrd.cli, utpa_sim.cli

def predictions(argv):
    try:
        lrd.load_prediction(argv[0])
    except lrd.LrdError as error:
        print(error, file=sys.stderr)

said = {}
for line in json.loads(sys.argv[1]):
    program, *argv = line.split()
    with contextlib.redirect_stderr(io.StringIO()) as stream, contextlib.suppress(SystemExit):
        {"lrd": lrd.cli.main, "utpa-sim": utpa_sim.cli.main, "predictions": predictions}[program](argv)
    said[line] = stream.getvalue()
print(json.dumps(said))
"""
PREDICT = "lrd predict mnist-inpainting --out p.safetensors"
TRAIN = "lrd train mnist-inpainting --out run --data"
GP = "--x x --y y --input 1+-1"
BEYOND_EXACT = f"utpa-sim gp rows.csv {GP}"
REFUSALS = {
    f"{PREDICT} huge.png": "more than the 64,000,000 pixels",
    f"{PREDICT} --data data.npz --split all --samples 100000": "the limit is 1024",
    f"{TRAIN} zeros.npz": "200 times the packed size",
    f"{TRAIN} train-images-idx3-ubyte.gz": "200 times the packed size",
    f"{TRAIN} zeros.zip --steps 1": "200 times the packed size",
    f"{TRAIN} data.npz --size 100000": "at most 8,192",
    f"{TRAIN} data.npz --rank 100000": "rank can be at most 1,024",
    f"{TRAIN} data.npz --widths 8,80000": "at most 4,096",
    f"{TRAIN} data.npz --batch-size 1000000000": "at most 65,536",
    "predictions zeros.npz": "200 times the packed size",
    "predictions promise.npz": "more than the limit",
    "utpa-sim eval a a=1+-1 --r 1048576": "at most 8,192",
    "utpa-sim eval 9**9**9": "too large",
    f"utpa-sim eval {'a+' * 2000}a a=1": "the limit is 2,000",
    f"utpa-sim eval {'(' * 900}a{')' * 900} a=1": "nested",
    f"utpa-sim gp long.csv {GP}": "200,000 rows",
    f"utpa-sim gp rows.csv {GP} --inducing 5000": "4,096",
    "utpa-sim gp rows.csv --x x --y y --batch questions.csv": "at most 20,000 rows",
    "utpa-sim gp huge.json --check": "at most 200 MB",
    f"utpa-sim gp zeros.xlsx {GP}": "unpacks to more than 100 MB",
    "utpa-sim reproduce --truth-samples 100000000000": "at most 10,000,000",
}


def png_of(width, height):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(bytes(100))) + chunk(b"IEND", b"")


def add_zeros(path, name, megabytes, shape=None):
    with (
        zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED, compresslevel=4) as archive,
        archive.open(name, "w") as member,
    ):
        if shape:
            np.lib.format.write_array_header_1_0(
                member, {"descr": "<f4", "fortran_order": False, "shape": shape}
            )
        for _ in range(megabytes):
            member.write(bytes(1 << 20))


@pytest.fixture(scope="module")
def said(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    (folder / "data.npz").write_bytes((STORED / "data.npz").read_bytes())
    (folder / "huge.png").write_bytes(png_of(9000, 9000))
    (folder / "train-images-idx3-ubyte.gz").write_bytes(
        gzip.compress(b"\0\0\x08\x03" + struct.pack(">3I", 10**7, 28, 28))
    )
    add_zeros(folder / "zeros.npz", "means.npy", 260, (260, 512, 512))
    add_zeros(folder / "zeros.npz", "images.npy", 0, (260, 512, 512))
    add_zeros(folder / "promise.npz", "means.npy", 0, (10**6, 512, 512))
    add_zeros(folder / "zeros.zip", "black.bmp", 260)
    openpyxl.Workbook().save(folder / "zeros.xlsx")
    add_zeros(folder / "zeros.xlsx", "xl/sharedStrings2.xml", 101)
    (folder / "long.csv").write_text("x,y\n" + "1,2\n" * 300_000)
    (folder / "questions.csv").write_text("x\n" + "1\n" * 20_001)
    x = np.random.default_rng(0).uniform(0, 10, 12_000)
    rows = np.column_stack([x, np.sin(x) + np.random.default_rng(1).normal(0, 0.1, len(x))])
    np.savetxt(folder / "rows.csv", rows, "%.5f", ",", header="x,y", comments="")
    with (folder / "huge.json").open("wb") as file:
        file.truncate(201_000_000)
    command = [sys.executable, "-c", CAPPED, json.dumps([*REFUSALS, BEYOND_EXACT])]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


@pytest.mark.slow
@pytest.mark.parametrize(("line", "cause"), REFUSALS.items(), ids=[line[:70] for line in REFUSALS])
def test_the_refusal_names_the_limit(said, line, cause):
    assert cause in said[line].splitlines()[-1]


@pytest.mark.slow
def test_a_table_beyond_the_exact_limit_is_fitted_under_the_same_caps(said):
    assert "All 12,000 rows are used" in said[BEYOND_EXACT]
    assert "error" not in said[BEYOND_EXACT]
