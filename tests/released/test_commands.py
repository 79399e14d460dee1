"""Every flag that the manual of b2fdc05 names is still accepted. Only ever add to this file."""

import pytest

from .programs import run_command

PRESETS = """
    mnist-inpainting mnist-inpainting-no-2 mnist-mixture face-inpainting face-colorization flower-colorization
    optical-flow nuclei-segmentation photo-colorization photo-inpainting photo-flow paper-mnist-inpainting
    paper-face-inpainting paper-face-colorization paper-optical-flow arrays
"""
TRAIN = "lrd train mnist-inpainting --data data --out run"
COMBINING = "--samples 8 --rank 32,32 --no-diagonal-update --expected-weights --trunk trunk"
READING = "--header 5 --skip 1-3,17 --missing -99.99 --missing n.d. --separator semicolon --decimal comma"
READING += " --date-order day-first --encoding cp1251 --sheet 2024"
RESULT = "--json --r 64 --level 0.9 --above 2 --ux --plot p.png --csv d.csv --script s.py"
COMMANDS = [
    *(f"lrd train {preset} --data data --out run" for preset in PRESETS.split()),
    *(f"{TRAIN} --method {method}" for method in ("dropout", "svi", "ensemble", "none", "laplace", "swag")),
    f"{TRAIN} --size 96x128 --hide 10,50,20,60 --rank 32 --widths 32,64,128 --members 3 --templates 0",
    f"{TRAIN} --steps 9 --batch-size 8 --reference-variance 0.1 --schedule staged --credit me --limits none",
    f"{TRAIN} --schedule joint --checkpoint-every 5 --devices 4 --nodes 2 --workers 2",
    "lrd train arrays --data a.npz b.npz --out run --layout NHWC --range 0,4095",
    "lrd train photo-inpainting --data photos --out run --views 2 --mask hole.png --trunk trunk",
    "lrd calibrate run --data cells --out calibrated",
    f"lrd evaluate run --data photos --split all --size 256 --out e.json --layout NHWC {COMBINING}",
    f"lrd predict run grey.jpg --out grey.safetensors --figure grey.png --range 0,4095 {COMBINING}",
    "lrd predict run digit.png --out digit.safetensors --rank all --digit",
    "lrd predict mnist-inpainting digit.png --out digit.safetensors --rank 64 --no-digit",
    "lrd predict photo-inpainting torn.jpg --mask tear.png --mean repaired.png --sample another.png",
    "lrd predict photo-flow first.png second.png --mean motion.flo",
    "lrd fetch --to trunk",
    "lrd reproduce --mnist m --fashion f --faces f --flowers f.zip --photos p.zip --chairs c --out out",
    "lrd reproduce methods heads --mnist m --out out --limit 20 --steps 20 --largest 20000",
    f"utpa-sim eval a*b a=1+-1 b=2+-1 {RESULT} --correlation a,b=0.9 --after before.json",
    f"utpa-sim eval a*b --readings table.csv {READING}",
    "utpa-sim eval y --budget --report r.html --report r.xlsx --title Mass --unit y=kg --digits 1 --output y",
    f"utpa-sim gp table.csv --x a,b --y y --input 1+-1 --input b=2 --noisy --split {RESULT} {READING}",
    "utpa-sim gp - --x a --x b --y y --y-sd 0.1 --x-sd a=u --kernel se+linear --noise 0.1 --no-fit",
    "utpa-sim gp table.csv --x a --y y --inducing 64 --save model.json --check --check-plot check.png",
    "utpa-sim gp model.json --reading 3+-1 --no-scatter",
    "utpa-sim gp model.json --batch questions.csv",
    f"utpa-sim table table.csv --csv plain.csv {READING}",
    "utpa-sim table table.csv --decimal point --date-order month-first",
    "utpa-sim reproduce --out u.json --plot pareto.png --repetitions 3 --truth-samples 10000 --seed 1",
    "uncertainty-lab --host 127.0.0.1 --port 9000 --no-browser --classroom",
]


@pytest.mark.parametrize("line", COMMANDS, ids=lambda line: line[:70])
def test_a_documented_command_line_parses(line):
    # argparse lists unknown flags after all its other checks, so one more stops the command before its work.
    refusal = run_command(f"{line} --unheard-of")
    assert refusal.status == 2
    assert "arguments: --unheard-of" in refusal.err
