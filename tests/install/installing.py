"""What the install tests share."""

import ast
import re
import subprocess
import sys
import sysconfig
import tomllib
import venv
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parents[2]
INSTALLED_AS = {
    "app": "uncertainty_lab",
    "assets": "uncertainty_lab_assets",
    "lrd": "lrd",
    "utpa_sim": "utpa_sim",
}


def run(*command, cwd=None):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(folder, *arguments, cwd=None):
    """pip install into a new environment, at the versions of requirements.txt. Gives its sysconfig paths."""
    venv.create(folder)
    pins = [line for line in (ROOT / "requirements.txt").read_text().splitlines() if not line.startswith("-")]
    constraints = folder / "constraints.txt"
    constraints.write_text("\n".join(pins))
    run(sys.executable, "-m", "pip", "--python", folder, "install", "-c", constraints, *arguments, cwd=cwd)
    return sysconfig.get_paths("venv", {"base": folder, "platbase": folder})


def dependencies(project):
    """Each requirement of the pyproject.toml in a folder, by its distribution's name."""
    requirements = tomllib.loads((project / "pyproject.toml").read_text())["project"]["dependencies"]
    return {re.split("[<>=]", requirement)[0]: requirement for requirement in requirements}


def imported_distributions(*folders):
    paths = [path for folder in folders for path in (ROOT / folder).rglob("*.py")]
    nodes = [node for path in paths for node in ast.walk(ast.parse(path.read_bytes()))]
    modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    modules += [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    packages = {module.partition(".")[0] for module in modules}
    providers = packages_distributions()
    outside = packages - {*sys.stdlib_module_names, *INSTALLED_AS.values()}
    return {providers[name][0].lower().replace("_", "-") for name in outside}
