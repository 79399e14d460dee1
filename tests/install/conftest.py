import shutil

import pytest
from installing import INSTALLED_AS, ROOT


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    """A copy, because a build leaves its own files beside the source."""
    copy = tmp_path_factory.mktemp("source")
    for folder in (*INSTALLED_AS, "packaging"):
        ignored = shutil.ignore_patterns("__pycache__", "build", "*.egg-info")
        shutil.copytree(ROOT / folder, copy / folder, ignore=ignored)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    return copy
