"""When each tick is due. Deadlines are absolute, so lateness never adds up."""

from time import monotonic


class Ratekeeper:
    """`periods` counts those that are done, whether or not the plant was ready in them."""

    def __init__(self, period: float) -> None:
        self.period, self.began, self.periods = period, monotonic(), 0
        self._shift = 0.0  # of every deadline, to keep in step with a rig

    def deadline(self) -> float:
        """Return when the present period ends."""
        return self.began + self._shift + (self.periods + 1) * self.period

    def behind(self) -> int:
        """Return how many whole periods have gone by unserved."""
        return int((monotonic() - self.began - self._shift) / self.period) - self.periods

    def follow(self, sampled_at: float, least: float, most: float) -> None:
        """Move the ticks towards the moments at which a rig measures, by so many periods.

        Otherwise its readings could wait for most of a period, a delay that the task does not know.
        """
        late = (sampled_at - self.deadline()) / self.period + 1
        self._shift += min(max(late, least), most) * self.period
