"""Any small task and log ends in a policy or a clear error, with no warning.

For a long search, with new examples: EXAMPLES=500 pytest -m system tests/trainer/test_any_log.py
"""

import json
import os

import msgspec
import numpy as np
import pytest
from hypothesis import Phase, event, given, settings
from hypothesis import strategies as st

import rigloop
from rigloop_protocol.task.file import task_from_tables
from rigloop_trainer.synthesis import settings as synthesis

EXAMPLES = int(os.environ.get("EXAMPLES", 0))
REWARDS = ["-x0 ** 2", "-abs(x0 - 1) - u0 ** 2", "1", "0", "-failed", "x0", "u0", "x0 > 0"]
REWARDS += ["1e12 * x0", "1e-12 * x0", "1 / x0", "log(abs(x0))", "exp(9 * x0)", "before(x0) - x0"]
ENDINGS = {
    "fails_when": ["abs(x0) > 3", "x0 > 0", "x0 > 1e9", "x0 == 0 or x0 < -4"],
    "succeeds_when": ["abs(x0 - 1) < 0.1", "x0 > 1e9"],
    "holds_when": ["abs(x0) < 0.5", "x0 > 1e9", "not x0"],
}
SIGNALS = ["plain"] * 5 + ["constant", "by episode", "copy", "noise", "coarse", "clock", "stop"]
COMMANDS = ["random"] * 4 + ["held"] * 3 + ["feedback", "dithered", "constant", "step"]


def one_of(*options):
    return st.sampled_from(options)


@st.composite
def tasks(draw):
    state = {f"x{place}": {} for place in range(draw(st.integers(1, 3)))}
    state["x0"] = draw(one_of({}, {}, {"wrap": True}, {"unit": "mm"}, {"limits": [-2, 2]}))
    state |= draw(one_of({}, {}, {"v": {"rate_of": "x0"}}, {"old": {"past": "u0"}}))
    action = {"column": "u0", "safe": draw(one_of(0, 1))} | draw(
        one_of(
            {"values": [-1, 0, 1]},
            {"range": [-1, 1]},
            {"values": [0, 1]},
            {"values": [-1, 0, 1], "smooth": True},
            {"range": [0, 1], "max_rate": 2},
            {"column": ["u0", "u1"], "range": [[-1, 1], [0, 1]], "safe": [0, 0]},
            {"column": ["u0", "u1"], "values": [[-1, 0], [1, 0], [0, 1]], "safe": [0, 0]},
        )
    )
    episode = {"column": "episode", "max_steps": draw(one_of(30, 1, 2, 60))}
    episode |= {
        key: draw(one_of(*texts)) for key, texts in ENDINGS.items() if draw(one_of(0, 0, 1))
    }
    tables = {"name": "any", "period": draw(one_of(0.1, 1e-4, 600)), "state": state}
    tables |= {"discount": draw(one_of(0.9, 0.9, 0, 1)), "action": action, "episode": episode}
    tracked = {"tracks": "x0", "range": draw(one_of([-1, 1], [50, 60]))}
    tables |= draw(one_of({}, {}, {"reference": {"r": tracked}}))
    if "reference" not in tables or draw(st.booleans()):
        episode["reward"] = draw(one_of(*REWARDS))
    if "values" in action and draw(st.booleans()):
        tables["basis"] = {"kind": "polynomial", "degree": draw(st.integers(1, 2))}
    tables |= draw(one_of({}, {}, {"start": {"x0": [-1, 1]}}, {"extra": {"x3": {}}}))
    return tables | draw(one_of({}, {}, {}, {"defects": {"delay": 1.5, "dead_zone": 0.1}}))


@st.composite
def logs(draw, task):
    """A chain of lags, some unstable, with a log's usual oddities."""
    random = np.random.default_rng(draw(st.integers(0, 9)))
    rows, length = draw(one_of(*[200, 90, 400] * 3, 40, 12, 2)), draw(one_of(50, 50, 1000, 10, 2))
    pole, gain = draw(one_of(0.9, 0.9, 1, 1.05, 0, -0.8)), draw(one_of(0.3, 0.3, 0.3, -2, 0))
    noise, delay = draw(one_of(0.01, 0, 0.3)), draw(one_of(0, 0, 1, 3))
    style, (low, high) = draw(one_of(*COMMANDS)), np.transpose(task.action.ranges)
    drawn = random.uniform(low, high, (rows, len(low)))
    hold = {"held": 5, "constant": rows, "step": rows // 2}.get(style, 1)
    x, u = np.zeros((rows, 4)), drawn[np.arange(rows) // hold]
    for k in range(rows):
        x[k] = random.uniform(-1, 1, 4)
        if k % length:
            push = gain * u[k - 1 - delay].sum() if k % length > delay else 0
            x[k] = pole * x[k - 1] + np.append(push, 0.2 * x[k - 1, :3]) + noise * x[k]
        if style in ("feedback", "dithered"):
            u[k] = np.clip(
                -np.sign(gain) * x[k, 0] + 0.05 * (style == "dithered") * u[k], low, high
            )
        if task.action.values is not None:
            u[k] = min(task.action.commands, key=lambda value: np.abs(value - u[k]).sum())
    episodes, table = np.arange(rows) // length, {}
    for name in task.measured:
        plain = x[:, int(name[1])]
        kinds = {"plain": plain, "constant": 0 * plain + 2, "by episode": np.cos(episodes)}
        kinds |= {"copy": x[:, 0], "noise": random.normal(size=rows), "coarse": plain.round()}
        kinds |= {"clock": np.arange(rows) / 7, "stop": plain.clip(0, 0.5)}
        table[name] = kinds[draw(one_of(*SIGNALS))] * draw(one_of(1, 1, 1, 1, 1e-9, 1e9))
    if draw(one_of(0, 0, 1)):
        table["x0"][random.integers(rows, size=2)] = [np.nan, 8190]
    return table | dict(zip(task.action.names, u.T, strict=True)) | {"episode": episodes}


@pytest.fixture(scope="module", autouse=True)
def briefly():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"MAX_GENERATIONS": 8, "FEATURES": 20, "Q_SAMPLES": 500}.items():
            patch.setattr(synthesis, name, value)
        yield


@pytest.mark.system
@pytest.mark.filterwarnings("error", "ignore::hypothesis.errors.HypothesisWarning")
@settings(max_examples=EXAMPLES or 20, derandomize=not EXAMPLES, phases=[Phase.generate])
@given(tasks(), st.data())
def test_training_ends_in_a_policy_or_a_clear_error(tmp_path_factory, tables, data):
    try:
        task = task_from_tables(tables)
        log = rigloop.read_logs(task, data.draw(logs(task)))
        policy = rigloop.train(task, log, explore=data.draw(st.booleans()))
    except (rigloop.InputError, rigloop.RunError) as error:
        event(type(error).__name__)
        assert str(error).endswith(".")
        assert "basis" in tables or "basis." not in str(error)
        return
    event("a policy")
    policy.save(path := tmp_path_factory.getbasetemp() / "any.json")
    command = np.array(rigloop.load_policy(path).act([0.5] * task.reading_size))
    low, high = np.transpose(task.action.ranges)
    assert ((low <= command) & (command <= high)).all()
    if forecast := policy.report.forecast:
        json.dumps(msgspec.to_builtins(forecast), allow_nan=False)
        for mean, low, high in (forecast.success_rate, forecast.failure_rate):
            assert 0 <= low <= mean <= high <= 1
