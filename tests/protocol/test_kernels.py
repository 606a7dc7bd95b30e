import os
import runpy
import subprocess
import sys
from types import SimpleNamespace

import numba
import numpy as np
import pytest
from numba.core import caching, cpu

from rigloop_protocol.common.notices import COMPILING
from rigloop_protocol.program.kernels import by_address, kernel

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
        done = subprocess.run(command, env=environment, text=True, capture_output=True, check=True)
        result, hits = done.stdout.split()
        assert done.stderr == ("" if int(hits) else f"{COMPILING}\n")
        return [result, hits]

    (tmp_path / "scaling.py").write_text(KERNEL)
    (tmp_path / "rigloop_constants.py").write_text("GAIN = 2")
    assert run() == ["6", "0"]
    for path in tmp_path.glob("cache/**/*.nb[ic]"):
        path.write_bytes(b"")
    assert [run(), run()] == [["6", "0"], ["6", "1"]]
    (tmp_path / "rigloop_constants.py").write_text("GAIN = 5")
    assert run() == ["15", "0"]


def doubled(x):
    return 2 * x


def rename_private_loader(patch):
    """As a release would: Numba's own cache goes on working."""
    loader = caching.Cache._load_overload
    patch.delattr(caching.Cache, "_load_overload")
    patch.setattr(caching.Cache, "load_overload", lambda self, *given: loader(self, *given))


BREAKS = {
    "loader": rename_private_loader,
    "class": lambda patch: patch.delattr(caching, "FunctionCache"),
    "runtime": lambda patch: patch.delattr("numba.core.runtime.rtsys"),
    "option": lambda patch: patch.delattr(cpu._options_mixin, "_nrt"),
}


@pytest.mark.parametrize("name", BREAKS)
def test_kernels_run_and_are_cached_when_numbas_internals_change(name, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, __name__, SimpleNamespace(**globals()))
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    BREAKS[name](monkeypatch)
    first, second = (kernel()(doubled) for _ in range(2))
    assert (first(3), second(4), len(second.stats.cache_hits)) == (6, 8, 1)


def twice(function, x):
    return function(function(x))


@pytest.mark.parametrize("has_pointers", [True, False])
def test_a_kernel_calls_another_by_its_address_if_numba_can(has_pointers, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, __name__, SimpleNamespace(**globals()))
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    if not has_pointers:
        monkeypatch.delattr("numba.types.CompileResultWAP")
    inner, outer = kernel(no_cfunc_wrapper=False)(doubled), kernel()(twice)
    assert outer(by_address(inner, 0), 3) == 12
    assert isinstance(outer.signatures[0][0], numba.types.FunctionType) == has_pointers


@pytest.mark.parametrize(
    "internal", ["cgutils.get_or_insert_function", "base.BaseContext.make_array"]
)
def test_tiles_fall_back_when_numbas_internals_change(internal, monkeypatch, tmp_path):
    from rigloop_trainer.lspi import lstdq
    from rigloop_trainer.lspi.lstdq import tile, tile_plain, tile_vectors

    assert tile.chosen is tile_vectors
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    monkeypatch.delattr(f"numba.core.{internal}")
    monkeypatch.delitem(sys.modules, tile_vectors.__name__)
    monkeypatch.delattr(lstdq, "tile_vectors")
    assert runpy.run_path(tile.__file__)["chosen"] is tile_plain


def test_plain_tiles_compute_what_vector_tiles_do():
    from rigloop_trainer.lspi.lstdq import tile_plain as plain
    from rigloop_trainer.lspi.lstdq import tile_vectors

    x = np.random.default_rng(0).normal(size=80)
    tile_vectors._use_each(expected := x.copy())
    plain.add_to.py_func(x, 0, 8, 2.0, plain.plus_outer.py_func(np.zeros((10, 8)), x, 0, 1, x, 0))
    plain.store_turned.py_func(x, 0, 8, plain.load.py_func(x, 0, 8))
    assert x == pytest.approx(expected)
