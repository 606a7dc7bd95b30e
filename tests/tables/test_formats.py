"""One log in every format; and what is damaged, oversized, or of a format that is not read."""

import bz2
import gzip
import io
import json
import pickle
import shutil
import struct
import subprocess
import sys
import zipfile
import zlib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
import zstandard
from mcap.writer import CompressionType
from scipy.io import savemat

import rigloop
from bags import EPOCH, joints, number, write_mcap, write_sqlite
from helpers import task_of
from rigloop_trainer.data.readers import files, workbooks

ROWS = np.arange(40)
COLUMNS = {"t": ROWS * 0.1, "x": ROWS * ROWS % 17 / 8, "u": np.where(ROWS % 5 < 2, 1, -1)}
FRAME = pl.DataFrame(COLUMNS)
MESSAGES = [
    message
    for t, x, u in FRAME.rows()
    for message in (joints(t + 0.001, EPOCH + t, cart=9, pole=x), number("/u", t + 0.002, u))
]
PLANT = {"kind": "ros2", "signals": {"x": {"topic": "/joint_states", "field": "position[pole]"}}}
TASK = task_of({"x": {}}, episode={"time_column": "t"}, plant=PLANT)
ROS1 = Path(__file__).parents[1] / "fixtures/ros1"


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def workbook(path, **sheets):
    book = openpyxl.Workbook(write_only=True)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)


def split_bag(path):
    path.mkdir()
    for n in range(11):
        write_mcap(path / f"run_{n}.mcap", MESSAGES[8 * n : 8 * n + 8])


def packed_bag(path):
    path.mkdir()
    plain = write_sqlite(path.with_suffix(".db3"), MESSAGES).read_bytes()
    (path / "run_0.db3.zstd").write_bytes(zstandard.compress(plain))


def topic_files(path):
    path.mkdir()
    for name, late in ("x", 0), ("u", 2):
        FRAME.select(pl.col("t") + late / 1000, name).write_csv(path / f"{name}.csv")


SHEET = [FRAME.columns, *FRAME.rows()]
WRITERS = {
    "a.csv": FRAME.write_csv,
    "a.csv.gz": lambda p: p.write_bytes(gzip.compress(FRAME.write_csv().encode())),
    "a.parquet": FRAME.write_parquet,
    "a.npz": lambda p: np.savez_compressed(p, **COLUMNS),
    "a.jsonl": lambda p: p.write_bytes(lines(FRAME.to_dicts())),
    "a.jsonl.gz": lambda p: p.write_bytes(gzip.compress(lines(FRAME.to_dicts()))),
    "sparse.jsonl": lambda p: p.write_bytes(
        lines(r for t, x, u in FRAME.rows() for r in ({"t": t, "x": x}, {"t": t + 1e-3, "u": u}))
    ),
    "a.mat": lambda p: savemat(p, COLUMNS | {"gain": 2, "note": "bench"}, do_compression=True),
    "plain.mat": lambda p: savemat(p, COLUMNS, oned_as="column"),
    "loop.mat": lambda p: savemat(p, COLUMNS | {"u": COLUMNS["u"][:-1]}),
    "v4.mat": lambda p: savemat(p, COLUMNS, format="4"),
    "a.xlsx": lambda p: workbook(p, log=SHEET),
    "dressed.xlsx": lambda p: workbook(
        p, settings=[["gain", 2, 3]], log=[["Bench"], [], *SHEET, ["Total", 5, 0]]
    ),
    "a.mcap": lambda p: write_mcap(p, MESSAGES),
    "lz4.mcap": lambda p: write_mcap(p, MESSAGES, compression=CompressionType.LZ4, chunk_size=500),
    "a.db3": lambda p: write_sqlite(p, MESSAGES),
    "messages-packed.db3": lambda p: write_sqlite(p, MESSAGES, zstandard.compress),
    "split": split_bag,
    "packed": packed_bag,
    "topics": topic_files,
    "bz2.bag": lambda p: shutil.copy(ROS1 / p.name, p),
    "lz4.bag": lambda p: shutil.copy(ROS1 / p.name, p),
}


def written(folder, name):
    WRITERS[name](folder / name)
    return folder / name


def assert_is_the_log(data):
    assert data.states.ravel().tolist() == COLUMNS["x"][:-1].tolist()
    assert data.next_states.ravel().tolist() == COLUMNS["x"][1:].tolist()
    assert data.actions.tolist() == (COLUMNS["u"][:-1] > 0).tolist()


@pytest.mark.parametrize("name", WRITERS)
def test_one_log_in_every_format_gives_the_same_transitions(tmp_path, name):
    assert_is_the_log(rigloop.read_logs(TASK, written(tmp_path, name)))


def test_lists_and_records_in_cells_become_columns(tmp_path):
    rows = [{"t": t, "u": u, "imu": {"obs": [9.0, x]}} for t, x, u in FRAME.rows()]
    (tmp_path / "a.jsonl").write_bytes(lines(rows))
    pl.DataFrame(rows).write_parquet(tmp_path / "a.parquet")
    matrix = np.array([np.full(40, 9), COLUMNS["x"]])  # a row for each signal
    savemat(tmp_path / "a.mat", {"t": COLUMNS["t"], "u": COLUMNS["u"], "imu": {"obs": matrix}})
    frame = pd.DataFrame(COLUMNS | {"imu.obs": list(matrix.T)})
    task = task_of({"x": {"column": "imu.obs_2"}})
    for source in frame, *tmp_path.iterdir():
        assert_is_the_log(rigloop.read_logs(task, source))


@pytest.mark.parametrize(
    ("saved", "x", "u"),
    [
        (np.rec.fromarrays([COLUMNS["x"], COLUMNS["u"]], names="x,u"), "log.x", "log.u"),
        (np.array([COLUMNS["x"], COLUMNS["u"], "note"], object), "log_1", "log_2"),
    ],
    ids=["a structure for each tick", "cells"],
)
def test_matlab_containers_become_columns(tmp_path, saved, x, u):
    savemat(tmp_path / "a.mat", {"log": saved})
    task = task_of({"x": {"column": x}}, action={"column": u})
    data = rigloop.read_logs(task, tmp_path / "a.mat")
    assert data.states.ravel().tolist() == list(COLUMNS["x"][:-1])


def test_json_lines_keep_fractions_after_whole_numbers_and_lose_only_a_cut_line(tmp_path):
    rows = [{"x": x, "u": True} for x in [*[1] * 3000, 0.5, float("nan"), "2.5", 3]]
    (tmp_path / "a").write_bytes(lines(rows) + b'{"x": 4, "u"')
    data = rigloop.read_logs(task_of({"x": {}}), tmp_path / "a")
    assert data.next_states[-2:].ravel().tolist() == [0.5, 3]


def test_the_sheet_is_asked_for_only_if_it_is_unclear(tmp_path, monkeypatch):
    workbook(path := tmp_path / "a.xlsx", monday=SHEET[:30], tuesday=SHEET)
    with pytest.raises(rigloop.InputError, match=r"monday, tuesday.*table\.sheet"):
        rigloop.read_logs(TASK, path)
    assert_is_the_log(rigloop.read_logs(task_of(base=TASK, table={"sheet": "tuesday"}), path))
    monkeypatch.setattr(workbooks, "find_spec", lambda _: None)
    with pytest.raises(rigloop.InputError, match=r'pip install "rigloop\[excel\]"'):
        rigloop.read_logs(TASK, path)


def zipped(**members):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return packed.getvalue()


REFUSED = {
    r"MATLAB 7.3.*-v7": b"MATLAB 7.3 MAT-file".ljust(512) + b"\x89HDF\r\n\x1a\n",
    r"HDF5.*h5py": b"\x89HDF\r\n\x1a\n" + bytes(99),
    r"TDMS.*npTDMS": b"TDSm\x0e" + bytes(99),
    r"ULog.*ulog2csv": b"ULog\x01\x12\x35" + bytes(99),
    r"pickle": pickle.dumps(COLUMNS),
    r"zip archive. Unpack it": zipped(log="x,u\n1,1\n"),
    r"OpenDocument": zipped(mimetype="") + b"application/vnd.oasis.opendocument.spreadsheet",
    r"bzip2": bz2.compress(b"x,u\n1,1\n"),
    r"Feather": FRAME.write_ipc(None).getvalue(),
    r"JSON array.*jq": json.dumps(FRAME.to_dicts()).encode(),
    r"line 2 is not one JSON object": b'{"x": 1}\n{"x": \n{"x": 2}\n',
    r"line 2 is not one JSON object \((max|Stack)": b'{"x": 1}\n{"x": ' + b"[" * 100_000 + b"\n",
    r'row 2, column "x": "\?" is not a number': lines(
        {"t": n / 10, "x": x, "u": 1} for n, x in enumerate([1, "?", 3])
    ),
    r"holds no text. Unpack it": gzip.compress(b"PAR1"),
}


@pytest.mark.parametrize(("message", "content"), REFUSED.items(), ids=range(len(REFUSED)))
def test_what_is_not_read_is_named(tmp_path, message, content):
    (tmp_path / "log").write_bytes(content)
    with pytest.raises(rigloop.InputError, match=message):
        rigloop.read_logs(TASK, tmp_path / "log")


@pytest.mark.parametrize("name", ["a.csv.gz", "a.mat", "a.xlsx", "a.mcap", "a.db3", "bz2.bag"])
def test_a_file_that_is_cut_short_is_refused(tmp_path, name):
    whole = (path := written(tmp_path, name)).read_bytes()
    path.write_bytes(whole[: len(whole) * 2 // 3])
    with pytest.raises(rigloop.InputError, match=f"{name} cannot be read as"):
        rigloop.read_logs(TASK, path)


def test_a_damaged_part_of_a_bag_is_not_passed_over(tmp_path):
    (written(tmp_path, "split") / "run_3.mcap").write_bytes(bytes(99))
    with pytest.raises(rigloop.InputError, match=r"run_3\.mcap cannot be read"):
        rigloop.read_logs(TASK, tmp_path / "split")


def test_a_matlab_file_that_crashes_its_library_is_refused(tmp_path):
    whole = (path := written(tmp_path, "plain.mat")).read_bytes()
    doubles = struct.pack("<II", 9, 8 * len(ROWS))
    path.write_bytes(whole.replace(doubles, struct.pack("<II", 19, 8 * len(ROWS))))  # no such type
    with pytest.raises(rigloop.InputError, match="cannot be read as a MATLAB file"):
        rigloop.read_logs(TASK, path)


READ_EACH = """
import resource, sys, rigloop

task = rigloop.load_task("pendulum", )
resource.setrlimit(resource.RLIMIT_DATA, (500_000_000, 500_000_000))
for path in sys.argv[1:]:
    try:
        rigloop.read_logs(task, path)
    except rigloop.InputError as error:
        print(error)
"""


def test_bombs_are_refused_under_a_memory_cap(tmp_path):
    """Each unpacks to 1 GB."""
    zeros = bytes(1 << 20)
    stream = zlib.compressobj()
    deflated = [stream.compress(zeros) + stream.flush(zlib.Z_FULL_FLUSH) for _ in range(2)]
    element = deflated[0] + deflated[1] * 999
    header = b"MATLAB 5.0".ljust(124) + b"\0\1IM" + struct.pack("<II", 15, len(element))
    (tmp_path / "a.mat").write_bytes(header + element)
    book = bytearray(zipped(**{"xl/workbook.xml": zeros}))
    struct.pack_into("<I", book, book.rindex(b"PK\1\2") + 24, 1 << 30)  # the size that it declares
    (tmp_path / "a.xlsx").write_bytes(book)
    frames = zstandard.compress(zeros) * 1000
    (tmp_path / "a.db3.zstd").write_bytes(frames)
    write_sqlite(tmp_path / "a.db3", [number("/angle", 0, 0)], lambda _: frames)
    with pytest.MonkeyPatch.context() as patch:
        packer = SimpleNamespace(compress=lambda *_, **__: frames)
        patch.setattr(zstandard, "compress", packer.compress)  # Releases of mcap use either.
        patch.setattr(zstandard, "ZstdCompressor", lambda: packer)
        write_mcap(tmp_path / "a.mcap", [number("/angle", 0, 0)])
    names = sorted(path.name for path in tmp_path.iterdir())
    errors = subprocess.check_output([sys.executable, "-c", READ_EACH, *names], cwd=tmp_path)
    for name, error in zip(names, errors.decode().splitlines(), strict=True):
        assert error.startswith(name)
        assert "more than 200 times its size" in error


def test_a_workbook_may_define_no_xml_entity(tmp_path):
    """Nested ones let 8 kB take most of a gigabyte."""
    with zipfile.ZipFile(written(tmp_path, "a.xlsx")) as book:
        members = {name: book.read(name) for name in book.namelist()}
    sheet = "xl/worksheets/sheet1.xml"
    members[sheet] = b'<!DOCTYPE worksheet [<!ENTITY a "1">]>' + members[sheet]
    (tmp_path / "a.xlsx").write_bytes(zipped(**members))
    with pytest.raises(rigloop.InputError, match="cannot be read as a workbook"):
        rigloop.read_logs(TASK, tmp_path / "a.xlsx")


def test_text_that_unpacks_without_end_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "ANY_RATIO_BYTES", 1_000_000)
    (tmp_path / "a.gz").write_bytes(
        gzip.compress(b"x,u\n") + gzip.compress(b"1,1\n" * 10**5) * 9999
    )
    with pytest.raises(rigloop.InputError, match="more than 200 times its size"):
        rigloop.read_logs(task_of({"x": {}}), tmp_path / "a.gz")
