import json
import subprocess
import sys

import click
import numpy as np
import polars as pl
import pytest

import rigloop
from helpers import cli, refusal, write_log
from rigloop.cli.main import rigloop as group


@pytest.fixture
def files(tmp_path, monkeypatch, pendulum, pendulum_policy, bicycle_policy):
    """A folder, made current, with good files and bad ones."""
    monkeypatch.chdir(tmp_path)
    write_log(tmp_path / "log.mcap", pendulum, rigloop.collect(pendulum, 100).recordings[0])
    pendulum_policy.save("policy.json")
    bicycle_policy.save("bicycle.json")
    for name in ("log.mcap", "policy.json"):
        (tmp_path / f"cut-{name}").write_bytes((tmp_path / name).read_bytes()[:400])
    (tmp_path / "empty").touch()
    pendulum_policy.save("kept.json")
    (tmp_path / "bench.csv").write_text("precious")
    return tmp_path


def run(words):
    """Run a command in this process, which is much quicker than starting another."""
    group.main(words.split(), standalone_mode=False)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train pendulum missing.mcap -o kept.json", "missing.mcap: No such file"),
        ("train pendulum empty -o kept.json", "empty is empty"),
        ("train pendulum cut-log.mcap -o kept.json", "cut-log.mcap is cut off"),
        ("train pendulum policy.json -o kept.json", "policy.json"),
        ("train pendulum . -o kept.json", "not a file"),
        ("train bicycle log.mcap -o kept.json", 'a log of "pendulum"'),
        ("train pendulm log.mcap -o kept.json", 'Did you mean "pendulum"'),
        ("train log.mcap log.mcap -o kept.json", "log.mcap is not"),
        ("train pendulum log.mcap -o kept.json --method lpsi", 'Did you mean "lspi"'),
        ("train pendulum log.mcap -o kept.json --from bicycle.json", "does not fit"),
        ("train pendulum log.mcap -o log.mcap", "would be lost"),
        ("train pendulum cut-log.mcap -o log.mcap", "is a log"),
        ("train pendulum log.mcap -o bench.csv", "is not a policy"),
        ("learn pendulum -o bench.csv", "is not a policy"),
        ("export policy.json -o bench.csv", "cannot name a C header"),
        ("train pendulum log.mcap -o same.png --report same.png", "named twice"),
        ("train pendulum log.mcap -o kept.json --cluster nowhere", "only automatic training"),
        ("log export log.mcap -o bench.csv", "add --overwrite"),
        ("init bench.csv -o policy.json --overwrite", "is not a task file"),
        ("node logger policy.json --overwrite", "is not a log"),
        ("train pendulum log.mcap -o nowhere/policy.json", "no folder nowhere"),
        ("evaluate empty", "empty is empty"),
        ("evaluate cut-policy.json", "cut off"),
        ("evaluate log.mcap", "log.mcap is not"),
        ("evaluate policy.json --task bicycle", "does not fit"),
        ("evaluate policy.json --set period=0.2", "its period is 0.1 s"),
        ("evaluate policy.json --set defects.drop=2", "defects.drop"),
        ("log info policy.json", "not a log"),
        ("log export log.mcap -o table.xls", "cannot tell which format"),
        ("log plot log.mcap --episode 100", "Its last is 99"),
        ("log replay log.mcap bicycle.json", "does not fit"),
        ("launch policy.json", "not a launch file"),
    ],
)
def test_bad_input_is_named_and_damages_nothing(files, words, message):
    before = {path: path.read_bytes() for path in files.iterdir()}
    with pytest.raises(rigloop.InputError, match=message):
        run(words)
    assert {path: path.read_bytes() for path in files.iterdir()} == before


@pytest.mark.parametrize(
    "words",
    [
        "collect pendulum -o new.mcap --episodes 0",
        "collect pendulum -o new.mcap --seed -1",
        "collect nothing.toml -o new.mcap",
        "run policy.json --duration nan",
        "run cut-policy.json --no-plot",
        "run policy.json --task bicycle --no-plot",
        "train pendulum log.mcap -o new.mcap --doubled",
        "run policy.json --no-plot --picture new.png",
        "collect pendulum -o new.mcap --epsilon 0.5",
        "trian",
    ],
)
def test_bad_input_is_one_paragraph_and_status_2(files, words):
    error = refusal(*words.split())
    assert error.startswith("error: ")
    assert error.count("\n") == 1
    assert not (files / "new.mcap").exists()


@pytest.mark.parametrize("kind", ["csv", "parquet", "npz", "npy"])
def test_export_keeps_every_number(files, pendulum, kind):
    run(f"log export log.mcap -o table.{kind}")
    table = {"csv": pl.read_csv, "parquet": pl.read_parquet}.get(kind, np.load)(f"table.{kind}")
    expected = rigloop.collect(pendulum, 100).recordings[0]
    np.testing.assert_array_equal(table["angle_rate"], expected.rows[1])
    np.testing.assert_array_equal(table["force"], expected.commands[0])


def test_a_column_name_never_becomes_a_formula(files, pendulum):
    task = rigloop.load_task("pendulum", {"state.angle.column": "=1+1", "plant": None})
    write_log(files / "odd.mcap", task, rigloop.collect(pendulum, 2).recordings[0])
    run("log export odd.mcap -o odd.csv")
    assert ",'=1+1," in (files / "odd.csv").read_text()


def test_replay_finds_where_a_policy_differs(files, capsys, pendulum, pendulum_policy):
    run("log replay log.mcap policy.json")
    data = rigloop.collect(pendulum, 100)
    differing = np.sum(pendulum_policy.q_values(data.states).argmax(axis=1) != data.actions)
    assert f"differs on {differing:,} of {len(data):,} ticks" in capsys.readouterr().out


@pytest.mark.parametrize(
    "words",
    [
        "train pendulum log.mcap -o kept.json",
        "export policy.json -o policy.h",
        "log export log.mcap -o bench.csv --overwrite",
        "log plot log.mcap --episode 3",
    ],
)
def test_a_command_can_be_repeated_and_prints_only_json(files, capsys, words):
    for _ in range(2):
        run(f"{words} --json")
        assert json.loads(capsys.readouterr().out)


def test_every_command_has_json_and_help_for_each_option():
    def leaves(command):
        names = command.list_commands(None) if isinstance(command, click.Group) else []
        inner = [command.get_command(None, name) for name in names if name != "node"]
        return [leaf for each in inner for leaf in leaves(each)] or [command]

    for command in leaves(group):
        options = [param for param in command.params if isinstance(param, click.Option)]
        assert "--json" in [option.opts[0] for option in options], command.name
        assert all(option.help for option in options), command.name


def test_a_log_is_drawn(files):
    run("log plot log.mcap --episode 3")
    assert (files / "log.png").read_bytes().startswith(b"\x89PNG")


def imported_by(*words):
    command = [sys.executable, "-X", "importtime", "-m", "rigloop", *words]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    return {line.rpartition("|")[2].strip() for line in lines}


def test_help_imports_nothing_heavy():
    assert "demo" in cli("--help").stdout
    assert "click" in (imported := imported_by("--help"))
    assert not imported & {"numpy", "numba", "scipy", "matplotlib", "polars", "zmq", "rich"}


def test_looking_at_logs_and_tables_imports_no_compiler(files):
    for words in ("info log.mcap", "export log.mcap -o light.csv", "info light.csv"):
        assert imported_by("log", *words.split()) & {"numpy", "numba", "scipy"} == {"numpy"}


def test_training_from_cached_kernels_imports_neither_compiler_nor_scipy(files):
    words = ["train", "pendulum", "log.mcap", "-o", "kept.json", "--method", "recipe"]
    cli(*words)
    assert "numba" in (imported := imported_by(*words))
    assert not imported & {"numba.np.linalg", "scipy.linalg", "matplotlib", "polars"}
