"""Tuning hardware, through real nodes."""

import json

import rigloop
from helpers import in_process
from nodes import finish, wait_until
from rigloop_protocol.wire.address import running_loops
from tuned import write_rig


def test_a_new_policy_waits_for_its_release_and_is_compared_with_theirs(bench, monkeypatch):
    monkeypatch.chdir(write_rig(bench.folder))
    (bench.folder / "mine.py").write_text("def act(x, r):\n    return r[0] - x[0]")
    mock = rigloop.load_task("lag.toml", {"plant.hardware": False}, plant="lag.py")
    earlier = rigloop.collect(mock, 4).recordings[0]
    rows = zip(earlier.rows[0], earlier.commands[0], strict=True)
    (bench.folder / "old.csv").write_text("x,u\n" + "\n".join(f"{x},{u}" for x, u in rows))
    (steps := bench.folder / "steps").unlink()

    plant = ["--plant", "lag.py", "--set", "plant.hardware=true", "--controller", "mine.py"]
    options = ["--transitions", 100, "--no-plot", "--json"]
    tuning = bench.start("tune", "lag.toml", "old.csv", "-o", "p.json", *plant, *options)
    wait_until(lambda: running_loops("tuning"))
    in_process("stop", cwd=bench.folder)  # It is training, and no plant is up.
    (loop,) = wait_until(running_loops)
    listener = bench.listener(b"/status", address=loop.text)
    wait_until(lambda: "Holding the safe command" in tuning.stderr.readline())
    for _ in range(3):
        assert listener.next("status")["phase"] == "stopped"
    assert not steps.exists()

    in_process("release", cwd=bench.folder)
    account = json.loads(finish(tuning)[0])
    assert [each["kind"] for each in account["history"]][:: len(account["history"]) - 1] == [
        "trial",
        "baseline",
    ]
    assert len(steps.read_text().splitlines()) == account["transitions"] <= 100
    assert account["controller"]["new_mean_return"] > account["controller"]["mean_return"]
