"""No call replaces a file of another kind, and one that fails replaces nothing."""

import errno
import fcntl
import os
import resource
import subprocess
from pathlib import Path

import numpy as np
import pytest

import rigloop
from helpers import RIGLOOP, cli, in_process, task_of, write_log
from rigloop.logs.export import export_log
from rigloop.sketches import write_sketch
from rigloop_protocol.common.files import check_output, kind_of, replacing
from rigloop_protocol.log.reader import Log


@pytest.fixture(scope="module")
def trained():
    task = rigloop.load_task("pendulum")
    data = rigloop.collect(task, 100)
    return rigloop.train(task, data, "lspi"), data


@pytest.fixture
def log(tmp_path, trained):
    return write_log(tmp_path / "log.mcap", trained[0].task, trained[1].recordings[0])


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("name", ["a.json", "a.h", "a.png", "a.pdf", "a.csv", "rigloop_link.h"])
@pytest.mark.parametrize("precious", [b"\x89MCAP0\r\n...", b"%PDF-1.4 a thesis"])
def test_no_python_call_replaces_another_kind(tmp_path, trained, log, name, precious):
    if (name, precious[:1]) == ("a.csv", b"%"):
        precious = b'{"kind": "rigloop policy"}'
    (path := tmp_path / name).write_bytes(precious)
    policy, data = trained
    calls = {
        "a.json": lambda: policy.save(path),
        "a.h": lambda: rigloop.export(policy, path),
        "a.csv": lambda: export_log(Log(log), path),
        "rigloop_link.h": lambda: write_sketch(policy.task, tmp_path),
    }
    before = contents(tmp_path)
    with pytest.raises(rigloop.InputError, match="would be lost"):
        calls.get(name, lambda: rigloop.draw_training(policy, data, path))()
    assert contents(tmp_path) == before


@pytest.mark.parametrize("ending", ["png", "jpg", "svg", "pdf"])
def test_a_picture_replaces_a_picture(tmp_path, ending):
    from matplotlib.figure import Figure

    from rigloop.plots.pictures import save_picture

    for _ in range(2):
        save_picture(Figure((1, 1)), tmp_path / f"a.{ending}")
    assert kind_of(tmp_path / f"a.{ending}") == "picture"


def test_a_long_pdf_is_known_by_its_end(tmp_path):
    (tmp_path / "a.pdf").write_bytes(b"%PDF-1.4" + b"." * 3_000_000 + b"/Creator (Matplotlib)")
    assert kind_of(tmp_path / "a.pdf") == "picture"


def test_a_policy_replaces_a_policy_unless_that_is_write_protected(tmp_path, trained):
    trained[0].save(path := tmp_path / "good.json")
    path.write_text(path.read_text(), encoding="utf-16")
    trained[0].save(path)
    path.chmod(0o444)
    with pytest.raises(rigloop.InputError, match="write-protected"):
        trained[0].save(path)


def test_a_command_never_replaces_its_input(tmp_path, log):
    log.rename(tmp_path / "log.png")
    (tmp_path / "table.toml").write_text("x,u\n1,2\n")
    before = contents(tmp_path)
    for line in ("log plot log.png", "init table.toml -o table.toml --overwrite"):
        with pytest.raises(rigloop.InputError, match="would be lost"):
            in_process(*line.split(), cwd=tmp_path)
    assert contents(tmp_path) == before


def test_an_input_is_known_under_another_name(tmp_path, log):
    os.link(log, other := tmp_path / "other.mcap")  # as one in other capitals is, on a Mac
    with pytest.raises(rigloop.InputError, match="named twice"):
        check_output(other, "log", log)


def test_a_name_that_cannot_be_made_is_refused_before_the_work():
    with pytest.raises(rigloop.InputError, match="cannot write"):
        check_output(Path("/dev/fd/policy.json"), "policy")  # Its folder claims to be writable.


def test_a_policy_that_did_not_settle_goes_beside_the_old_one(tmp_path, trained, log, capsys):
    trained[0].save(good := tmp_path / "good.json")
    before = good.read_bytes()
    line = "train pendulum log.mcap -o good.json --method lspi --max-iterations 1"
    in_process(*line.split(), cwd=tmp_path)
    assert good.read_bytes() == before
    assert rigloop.load_policy(tmp_path / "good-2.json").report.iterations == 1
    assert "good.json is as it was.\nSaved good-2.json" in capsys.readouterr().out


def test_a_report_that_fails_leaves_the_old_policy(tmp_path, log, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "good.json").write_text('{"kind": "rigloop policy"}')
    before = contents(tmp_path)
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", full)
    line = "train pendulum log.mcap -o good.json --method lspi --report r.png"
    with pytest.raises(rigloop.InputError, match="No space"):
        in_process(*line.split(), cwd=tmp_path)
    assert contents(tmp_path) == before


def test_only_a_handle_that_may_write_is_synced_as_windows_demands(tmp_path, monkeypatch):
    modes = []
    monkeypatch.setattr(os, "fsync", lambda fd: modes.append(fcntl.fcntl(fd, fcntl.F_GETFL)))
    with replacing(tmp_path / "a.txt") as draft:
        draft.write_text("a")
    assert [mode & os.O_ACCMODE for mode in modes] == [os.O_RDWR]


def test_parquet_past_a_limit_on_file_size(tmp_path, log):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    done = cli("log", "export", log, "-o", tmp_path / "a.parquet", status=2, preexec_fn=limit)
    assert "File too large" in done.stderr
    assert list(contents(tmp_path)) == ["log.mcap"]


def test_standard_output_on_a_full_disk_or_a_closed_pipe():
    reader, closed = os.pipe()
    os.close(reader)
    full = os.open("/dev/full", os.O_WRONLY)
    errors = {closed: "", full: "error: the output was cut short: No space left on device.\n"}
    for output, error in errors.items():
        done = subprocess.run([*RIGLOOP, "--version"], stdout=output, stderr=subprocess.PIPE)
        os.close(output)
        assert (done.returncode, done.stderr.decode()) == (1, error)


def test_a_heading_with_a_newline_reads_back(tmp_path):
    task = task_of({"x": {"column": '2" cart\nposition'}})
    table = {'2" cart\nposition': np.arange(20.0), "u": np.resize([1.0, -1.0], 20)}
    data = rigloop.read_logs(task, table)
    export_log(Log(write_log(tmp_path / "a.mcap", task, data.recordings[0])), tmp_path / "a.csv")
    assert np.array_equal(rigloop.read_logs(task, tmp_path / "a.csv").states, data.states)


@pytest.mark.parametrize("text", ['[[node]]\nkind = "plant"', '# Mine\n[project]\nname = "rig"'])
def test_a_draft_replaces_no_toml_file_but_a_task(tmp_path, text):
    (tmp_path / "log.csv").write_text("x,u\n" + "".join(f"{i % 7},{i % 2}\n" for i in range(50)))
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(rigloop.InputError, match="not a task file, and would be lost"):
        in_process("init", "log.csv", "-o", "mine.toml", "--overwrite", cwd=tmp_path)
    assert (tmp_path / "mine.toml").read_text() == text
