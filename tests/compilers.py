"""Building C for this machine and for boards."""

import shutil
import subprocess

import pytest

STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic"]
needs_c = pytest.mark.skipif(
    not (shutil.which("cc") and shutil.which("c++")), reason="needs C and C++ compilers"
)


def build(*command):
    """Run a compiler or one of its tools, which must succeed; return what it printed."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout
