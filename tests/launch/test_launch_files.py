import sys

import pytest

import rigloop
from helpers import cli
from rigloop import nodes
from rigloop.cli.options import typed_value
from rigloop.launching.file import launch_path, read_launch
from rigloop.launching.programs import address_of, programs_of
from rigloop_protocol.common.catalogue import names_in


def programs(path, **given):
    launch = read_launch(path, given)
    return programs_of(launch, address_of(launch), {})


def written(tmp_path, text):
    (path := tmp_path / "loop.toml").write_text(text)
    return path


@pytest.mark.parametrize("name", ["run", "rough-sensors", "rough-actuator"])
def test_built_in_files_give_a_valid_task(name):
    plant, controller = programs(launch_path(name), policy="-my policy.json", plot="False")
    assert controller.arguments[-2:] == ["--", "-my policy.json"]
    pairs = [
        word.removeprefix("--set=").partition("=") for word in plant.arguments if "--set" in word
    ]
    task = rigloop.load_task("pendulum", {key: typed_value(value) for key, _, value in pairs})
    assert (task.defects == rigloop.load_task("pendulum").defects) == (name == "run")


@pytest.mark.parametrize(
    ("text", "given", "message"),
    [
        ('[[node]]\nkind = "plnt"', {}, 'Did you mean "plant"'),
        ('[[node]]\nkind = "plant"\nepisods = 3', {}, 'Did you mean "episodes"'),
        ('[[node]]\nkind = "plant"\nepisodes = 0', {}, "--episodes"),
        ('[[node]]\nkind = "plant"\nrespawn = true', {}, "Remove `respawn`"),
        ('[[node]]\nkind = "plant"\n[[node]]\nkind = "plant"', {}, "more than one plant"),
        ('[[node]]\nname = "idle"', {}, "either `kind`"),
        ('[[node]]\nrun = ["${what}"]', {}, "no known argument"),
        ('[[node]]\nrun = ["5$"]', {}, "stray"),
        ('[[node]]\nkind = "logger"\nlog = "\\u0000"', {}, "NUL"),
        ('[arguments]\nx = "\\u0000"\n[[node]]\nkind = "logger"\nlog = "${x}"', {}, "NUL"),
        ('[[nodes]]\nkind = "plant"', {}, 'Did you mean "node"'),
        ('[arguments]\nn = {}\n[[node]]\nrun = ["x"]', {}, "Give n:=VALUE"),
        ('[arguments]\nn = 1\n[[node]]\nrun = ["x"]', {"n": "many"}, "Give a number"),
        ('[arguments]\nseed = 1\n[[node]]\nrun = ["x"]', {"sead": "1"}, 'Did you mean "seed"'),
    ],
)
def test_mistakes_are_named(tmp_path, text, given, message):
    with pytest.raises(rigloop.InputError, match=message):
        programs(written(tmp_path, text), **given)


def test_false_is_false_for_an_argument_with_no_default(tmp_path):
    text = '[arguments]\nx = {}\n[[node]]\nkind = "plant"\nlockstep = "${x}"\n'
    path = written(tmp_path, text + '[[node]]\nrun = ["motor"]\nwhen = "${x}"')
    (plant,) = programs(path, x="False")
    assert "--lockstep" not in plant.arguments
    assert len(programs(path, x="true")) == 2


def test_an_argument_reaches_a_program_as_one_word_of_text(tmp_path):
    path = written(
        tmp_path,
        """
        [arguments]
        word = ""
        [[node]]
        name = "echo"
        run = ["${python}", "-c", "import sys; print(sys.argv[1:], end='')", "<${word}>"]
        """,
    )
    word = "a b; $(touch x) ${python}"
    assert cli("launch", path, f"word:={word}").stderr == f"[echo] {[f'<{word}>']}\n"


def test_respawning_has_a_limit(tmp_path):
    text = f"[[node]]\nname = 'x'\nrun = ['{sys.executable}', '-c', 'exit(3)']\nrespawn = 2"
    errors = cli("launch", written(tmp_path, text + "\nrespawn_delay = 0"), status=1).stderr
    assert errors.count("Respawning") == 2
    assert errors.endswith('error: the node "x" failed: it exited with status 3.\n')


def test_a_new_node_gets_only_its_own_options(tmp_path, monkeypatch):
    (tmp_path / "counter.py").write_text(
        "import click\n"
        "command = click.Command('counter')\n"
        "command.params = [click.Option(['--loud/--quiet'], default=True)]"
    )
    monkeypatch.setattr(nodes, "__path__", [*nodes.__path__, str(tmp_path)])
    names_in.cache_clear()
    try:
        (counter,) = programs(written(tmp_path, '[[node]]\nkind = "counter"\nloud = false'))
    finally:
        names_in.cache_clear()
    assert counter.options == {"loud": False}
