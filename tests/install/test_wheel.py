"""The wheel, installed in a new virtual environment outside the checkout.

That environment borrows this one's dependencies, unless INSTALL_FROM names a wheel or a git URL to
install with its own.
"""

import json
import os
import re
import sys
import sysconfig
import tomllib
import zipfile
from pathlib import Path

import pytest
from installing import INSTALLED_AS, ROOT, dependencies, imported_distributions, install, run
from packaging.requirements import Requirement
from playwright.sync_api import expect
from serving import PATIENCE_S, chromium, served

PAGES = {
    "": ".st-key-explorer_alternatives .pair canvas",
    "gaussian_process": "[data-method=UTPA]",
    "calculator": ".st-key-histogram .js-line",
    "learn": ".st-key-learn_results .js-line",
    "results?view=Digits": ".st-key-results_gains .point",
}


@pytest.fixture(scope="module")
def wheel(source):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", source / "dist", source)
    return next((source / "dist").glob("*.whl"))


@pytest.fixture(scope="module")
def commands(wheel, tmp_path_factory):
    """The new environment's folder of commands."""
    folder = tmp_path_factory.mktemp("environment")
    if origin := os.environ.get("INSTALL_FROM"):
        paths = install(folder, origin)
    else:
        paths = install(folder, "--no-deps", wheel)
        # A plain path: the .pth files in it, and so the editable install, are not read.
        Path(paths["purelib"], "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return Path(paths["scripts"])


def test_the_wheel_holds_every_file_under_its_own_names(source, wheel):
    held = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert held == {
        f"{package}/{path.relative_to(source / folder).as_posix()}"
        for folder, package in INSTALLED_AS.items()
        for path in (source / folder).rglob("*")
        if path.is_file()
    }
    assert {"lrd/py.typed", "utpa_sim/py.typed", "uncertainty_lab/py.typed"} <= held
    assert sum(path.stat().st_size for path in (source / "assets").rglob("*")) < 60e6


def test_every_import_is_a_declared_dependency():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["optional-dependencies"]
    assert imported_distributions(*INSTALLED_AS) <= dependencies(ROOT).keys() | extras.keys()


def test_the_dependencies_are_ranges_that_hold_the_tested_versions():
    pins = dict(re.findall(r"^(\S+)==(\S+)", (ROOT / "requirements.txt").read_text(), re.MULTILINE))
    assert pins.keys() == dependencies(ROOT).keys()
    for name, requirement in dependencies(ROOT).items():
        assert "==" not in requirement and pins[name] in Requirement(requirement).specifier


def test_both_libraries_and_their_commands_work(commands, tmp_path):
    program = """
import importlib.metadata, importlib.util, lrd, utpa_sim as ut
assert lrd.__version__ == ut.__version__ == importlib.metadata.version("uncertainty-lab")
assert not importlib.util.find_spec("app") and not importlib.util.find_spec("assets")
for name, methods in lrd.shipped_models().items():
    for method in methods:
        example = next(iter(lrd.shipped_examples(name).values()))
        lrd.load(name, method).predict(example.input, 2).joint.entropy()
print(len(lrd.shipped_models()), lrd.__file__, sep="\\n")
"""
    count, location = run(commands / "python", "-c", program, cwd=tmp_path).splitlines()
    assert int(count) == len(list((ROOT / "assets" / "models").iterdir()))
    assert Path(location).is_relative_to(commands.parent)

    digit = next((ROOT / "assets" / "samples").glob("*/test-4.png"))
    run(commands / "lrd", "predict", "mnist-inpainting", digit, "--figure", "digit.png", cwd=tmp_path)
    assert (tmp_path / "digit.png").read_bytes().startswith(b"\x89PNG")
    result = json.loads(
        run(commands / "utpa-sim", "eval", "a + b", "a=1 +- 3", "b=2 +- 4", "--json", cwd=tmp_path)
    )
    assert (result["mean"], result["sd"]) == pytest.approx((3, 5), rel=1e-4)


def test_the_app_serves_every_page_with_its_theme(commands):
    command = [str(commands / "uncertainty-lab"), "--no-browser", "--host", "127.0.0.1", "--port"]
    with served(command) as server, chromium() as browser:
        page = browser.new_page(viewport={"width": 1280, "height": 720})
        for path, drawn in PAGES.items():
            page.goto(f"{server.url}/{path}")
            expect(page.locator(drawn).first).to_be_attached(timeout=PATIENCE_S * 1000)
            expect(page.get_by_test_id("stException")).to_have_count(0)
            if not path:
                expect(page.get_by_role("radio", name="Overview")).to_have_css("color", "rgb(0, 114, 178)")
