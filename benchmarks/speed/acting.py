"""Rollouts beside Gymnasium, and one action beside NumPy and MushroomRL."""

import baseline
import gymnasium
from measure import duration, fastest, table, times
from training import mushroom

import rigloop

CALLS = 2000


def trained(name):
    task = rigloop.load_task(name)
    return rigloop.train(task, rigloop.collect(task, seed=0), "lspi")


def rollouts(options):
    cart = gymnasium.make("CartPole-v1").unwrapped
    cart.reset(seed=0)

    def push():
        for step in range(CALLS):
            if cart.step(step % 2)[2]:
                cart.reset()

    theirs = CALLS / fastest(push)

    def row(policy, episodes):
        steps = rigloop.evaluate(policy, episodes).mean_steps * episodes
        rate = steps / fastest(lambda: rigloop.evaluate(policy, episodes), 0.5)
        return [f"`evaluate`, {policy.task.name}", episodes, f"{rate:,.0f}", times(rate / theirs)]

    pendulum, bicycle = trained("pendulum"), trained("bicycle")
    rows = [["Gymnasium's CartPole, with no policy or wrappers", "", f"{theirs:,.0f}", ""]]
    rows += [row(pendulum, 1), row(pendulum, 100), row(pendulum, 1000), row(bicycle, 100)]
    table("Rollouts", ["", "episodes", "steps a second", "ratio"], rows)


def act(options):
    policy = trained("pendulum")
    data = rigloop.collect(policy.task, seed=1)
    arrays = list(data.states[:CALLS])
    theirs = baseline.pendulum_actor(policy.weights, policy.task.action.values)
    assert list(map(policy.act, arrays)) == list(map(theirs, arrays))

    def row(name, function):
        kinds = (data.states[:CALLS].tolist(), arrays)
        calls = [lambda readings=readings: list(map(function, readings)) for readings in kinds]
        return [name, *(duration(fastest(call, 0.3) / CALLS) for call in calls)]

    rows = [row("`policy.act`", policy.act), row("NumPy", theirs)]
    if options.peers:
        rows.append(["MushroomRL", "", duration(mushroom(options, data[:CALLS], 1)[1])])
    table("One action", ["", "given a list", "given an array"], rows)
