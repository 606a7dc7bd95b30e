"""The manual's snippets run, its links lead somewhere, and it names every option and key."""

import os
import re
import subprocess
import sys
from pathlib import Path

import click
import msgspec
import pytest

import rigloop
from rigloop.cli import main

ROOT = Path(__file__).parents[1]
PAGES = sorted((ROOT / "docs").rglob("*.md"))
MANUAL = "\n".join(page.read_text() for page in PAGES)
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def title(page):
    return page.relative_to(ROOT).with_suffix("").as_posix()


def runnable(page):
    return any(language in ("sh", "python") for language, _ in BLOCK.findall(page.read_text()))


def in_its_suite(page):
    long = title(page) in ("docs/guides/lspi", "docs/guides/servo", "docs/guides/tune")
    return pytest.param(page, marks=[pytest.mark.system] * long, id=title(page))


@pytest.mark.parametrize("page", [in_its_suite(page) for page in PAGES if runnable(page)])
def test_snippets_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    names = {"__name__": "snippet"}
    for language, text in BLOCK.findall(page.read_text()):
        if named := re.match(r"# ([\w-]+\.(?:toml|py))\n", text):
            Path(named[1]).write_text(text)
        elif language == "python":
            exec(compile(text, page.name, "exec"), names)
        elif language == "sh":
            done = subprocess.run(
                ["bash", "-ec", text], capture_output=True, text=True, timeout=300
            )
            assert done.returncode == 0, f"{text}\n{done.stderr}"


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [ROOT / "README.md", ROOT / "CHANGELOG.md", *PAGES], ids=title)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def words_of(command):
    """Return what can be typed after a command: its subcommands, and all their options."""
    if not isinstance(command, click.Group):
        options = [each for each in command.params if isinstance(each, click.Option)]
        return {max(each.opts, key=len) for each in options if not each.hidden}
    context = click.Context(command)
    names = command.list_commands(context)
    return set(names).union(*(words_of(command.get_command(context, name)) for name in names))


def test_every_command_option_task_key_and_python_name_is_in_the_manual():
    tables = msgspec.json.schema(rigloop.Task)["$defs"].values()
    keys = {key for table in tables for key in table["properties"]}
    shown = set(re.findall(r"[\w-]+", " ".join(re.findall(r"`([^`]+)`", BLOCK.sub("", MANUAL)))))
    assert (words_of(main.rigloop) | keys | set(dir(rigloop))) - shown == set()


def test_ci_runs_the_readmes_test_command():
    (command,) = re.findall(r"^python3 .*pytest.*$", (ROOT / "README.md").read_text(), re.MULTILINE)
    assert command in (ROOT / ".ci/run").read_text()
