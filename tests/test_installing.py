"""The demo, installed as a user would, with no extras and away from the source."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def run(*words, **options):
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    done = subprocess.run(words, capture_output=True, text=True, **{"env": environment} | options)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.system
@pytest.mark.parametrize("road", ["wheel", "git"])
def test_the_demo_runs_from_an_installed_copy(road, tmp_path):
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    pip = tmp_path / "venv/bin/pip"
    if road == "wheel":
        run(pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
        run(pip, "install", *tmp_path.glob("*.whl"))
    else:
        run(pip, "install", f"git+{ROOT.as_uri()}")
    (folder := tmp_path / "work").mkdir()
    for name in ("controller.py", "launch.py"):
        (folder / name).write_text("raise SystemExit('shadowed')")
    done = run(tmp_path / "venv/bin/rigloop", "demo", "--duration", "2", cwd=folder)
    assert "with 0 failed" in done.stdout
    assert (folder / "rigloop-demo/live.png").exists()
