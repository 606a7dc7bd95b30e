"""A ball on a beam. Run as a script, it prints a log of random tilts, as a board might."""

import math
import random

import rigloop


class Beam(rigloop.Plant):
    def reset(self, seed):
        self.position, self.speed = random.Random(seed).uniform(-0.2, 0.2), 0.0
        return [round(1000 * self.position)]

    def step(self, command):
        self.speed += 0.05 * (7 * math.sin(math.radians(command[0])) - 0.2 * self.speed)
        self.position += 0.05 * self.speed
        return [round(1000 * self.position)]


if __name__ == "__main__":
    beam, dice, millis = Beam(), random.Random(0), 0
    print("Time (ms);Position (mm);Tilt command (deg)")
    for attempt in range(40):
        (position,) = beam.reset(attempt)
        for _ in range(100):
            tilt = dice.choice([-8, 0, 8])
            print(f"{millis};{position};{tilt}")
            millis += 50
            if abs(position) > 400:
                break
            (position,) = beam.step([tilt])
        millis += 3000  # The ball is put back by hand.
