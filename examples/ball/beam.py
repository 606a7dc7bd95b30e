"""A ball on a tilting beam, as a plant of your own. Run this file to log it to ball.csv."""

import math
import random
from pathlib import Path

import rigloop

PERIOD = 0.05


class Beam(rigloop.Plant):
    """A servo tilts the beam, and a range finder gives the ball's place in whole millimetres."""

    columns = ("Position",)

    def reset(self, seed):
        self.random = random.Random(seed)
        self.position, self.speed = self.random.uniform(-0.2, 0.2), 0.0
        return self.read()

    def step(self, command):
        (tilt,) = command
        acceleration = 5 / 7 * 9.81 * math.sin(math.radians(tilt)) - 0.2 * self.speed
        self.position += self.speed * PERIOD + acceleration * PERIOD**2 / 2
        self.speed += acceleration * PERIOD
        return self.read()

    def read(self):
        return [round(1000 * self.position + self.random.gauss(0, 0.5))]


if __name__ == "__main__":
    # What a microcontroller might print: no reward, no episodes and no speed.
    beam, commands, millis = Beam(), random.Random(0), 0
    with Path("ball.csv").open("w") as log:
        print("Time (ms);Position (mm);Tilt command (deg)", file=log)
        for attempt in range(30):
            (position,) = beam.reset(attempt)
            for _ in range(100):
                tilt = commands.choice([-8, 0, 8])
                print(f"{millis};{position};{tilt}", file=log)
                millis += 50
                if abs(position) > 400:
                    break
                (position,) = beam.step([tilt])
            millis += 3000  # The ball is put back by hand.
