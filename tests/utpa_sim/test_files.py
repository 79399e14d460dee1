"""Nothing that a user has is lost: not to a mistyped flag, nor to a failed write."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

from utpa_sim import UncertaintyError
from utpa_sim.cli import main
from utpa_sim.files import require_separate, write_atomically

DATA = "x,y\n1,2\n2,3\n3,5\n"
GP = ["gp", "d.csv", "--x", "x", "--y", "y", "--input", "2"]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("d.csv").write_text(DATA)
    return tmp_path


@pytest.mark.parametrize(
    "outputs",
    [
        ["--csv", "d.csv"],
        ["--script", "sub/../d.csv"],
        ["--csv", "soft.csv"],
        ["--plot", "hard.png"],
        ["--csv", "o", "--script", "./o"],
    ],
)
def test_an_output_is_never_an_input_or_another_output(outputs, folder, capsys):
    Path("sub").mkdir()
    Path("soft.csv").symlink_to("d.csv")
    Path("hard.png").hardlink_to("d.csv")
    with pytest.raises(SystemExit):
        main(GP + outputs)
    assert "would overwrite" in capsys.readouterr().err
    assert Path("d.csv").read_text() == DATA
    assert not Path("o").exists()


def test_a_redirected_input_is_protected_and_a_device_needs_no_protection(folder):
    with Path("d.csv").open() as file, pytest.raises(UncertaintyError, match="also the input"):
        require_separate({"the input": file.fileno()}, {"--csv": Path("d.csv")})
    require_separate({}, {"--csv": Path(os.devnull), "--script": Path(os.devnull)})
    write_atomically(os.devnull, "text")
    assert Path(os.devnull).is_char_device()


def test_a_full_disk_leaves_the_old_file_and_nothing_else(folder, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(UncertaintyError, match="No space left"):
        write_atomically("d.csv", "new")
    assert [(path.name, path.read_text()) for path in folder.iterdir()] == [("d.csv", DATA)]


def test_a_replaced_file_keeps_its_links_and_its_mode(folder):
    Path("d.csv").chmod(0o600)
    Path("link").symlink_to("d.csv")
    write_atomically("link", "±")
    assert Path("link").is_symlink()
    assert Path("d.csv").read_text("utf-8") == "±"
    assert Path("d.csv").stat().st_mode & 0o777 == 0o600


@pytest.mark.slow
def test_a_closed_pipe_is_one_line():
    read_end, write_end = os.pipe()
    os.close(read_end)
    command = [sys.executable, "-m", "utpa_sim.cli", "eval", "a", "a=1"]
    done = subprocess.run(command, stdout=write_end, stderr=subprocess.PIPE, text=True)
    os.close(write_end)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "Broken pipe" in done.stderr
