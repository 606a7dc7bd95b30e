"""The PID that the balancing robot comes with."""


class PID:
    def reset(self):
        self.last, self.speed = None, 0.0

    def act(self, reading):
        tilt, gyro, x = reading
        if self.last is not None:
            self.speed += 0.3 * ((x - self.last) / 0.01 - self.speed)
        self.last = x
        return 20 * tilt + 1.2 * gyro + 2 * x + 10 * self.speed
