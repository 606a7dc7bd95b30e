import os
import subprocess
import sys

KERNEL = """
from rigloop_constants import GAIN
from rigloop_protocol.program.kernels import kernel

@kernel()
def scaled(x):
    return GAIN * x

print(scaled(3), len(scaled.stats.cache_hits))
"""


def test_a_cached_kernel_is_used_unless_it_is_stale_or_damaged(tmp_path):
    def run():
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-B", tmp_path / "scaling.py"]
        return subprocess.check_output(command, env=environment, text=True).split()

    (tmp_path / "scaling.py").write_text(KERNEL)
    (tmp_path / "rigloop_constants.py").write_text("GAIN = 2")
    assert run() == ["6", "0"]
    for path in tmp_path.glob("cache/**/*.nb[ic]"):
        path.write_bytes(b"")
    assert [run(), run()] == [["6", "0"], ["6", "1"]]
    (tmp_path / "rigloop_constants.py").write_text("GAIN = 5")
    assert run() == ["15", "0"]
