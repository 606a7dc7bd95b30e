"""Balance the pendulum with only pyzmq and msgpack, as docs/reference/wire.md describes.

rigloop launch examples/wire_controller.toml
"""

import os
import sys

import msgpack
import zmq

QUIET_MS = 130
PATIENCE_MS = 5000


def force_for(angle: float, rate: float) -> float:
    """A proportional-derivative law, kept within what the plant accepts."""
    return max(-50.0, min(50.0, 250 * angle + 45 * rate))


def control(socket: zmq.Socket) -> None:
    hello = {"type": "hello", "role": "controller", "run": ""}
    socket.send(msgpack.packb(hello))
    silence = 0
    while True:
        if not socket.poll(QUIET_MS):
            silence += QUIET_MS
            if hello["run"] and silence > PATIENCE_MS:
                sys.exit("The plant has gone.")
            socket.send(msgpack.packb(hello))
            continue
        silence = 0
        message = msgpack.unpackb(socket.recv())
        if message["type"] == "info":
            if list(message["task"]["state"]) != ["angle", "angle_rate"]:
                sys.exit("This plant is not the pendulum.")
            hello["run"] = message["run"]
            socket.send(msgpack.packb(hello))
        elif message["type"] == "state" and not message["ending"]:
            # The plant ignores answers to old states, so a slower law should skip them.
            place = {key: message[key] for key in ("run", "episode", "tick")}
            command = [force_for(*message["reading"])]
            socket.send(msgpack.packb({"type": "command", **place, "command": command}))
        elif message["type"] == "end":
            return


if __name__ == "__main__":
    with zmq.Context() as context, context.socket(zmq.DEALER) as dealer:
        dealer.linger = 100
        dealer.connect(os.environ["RIGLOOP_CONTROL"])
        control(dealer)
