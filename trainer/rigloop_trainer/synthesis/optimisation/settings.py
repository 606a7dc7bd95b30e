"""The tuned numbers of policy optimisation. A pair runs from the first iteration to the last."""

RELIABLE, SMALL_REGRET = 0.9, 0.05  # A simple law will do: its success rate, and spreads a tick.
SMALL_GAIN = 0.02  # spreads a tick. If more training gains less, a new network is tried too.

HIDDEN = (31, 31)  # With the unit that carries the biases, each fills two vectors of 16.
ROLLOUTS = 32
TICKS, MAX_ITERATIONS = 100_000, 1000  # The horizon times the iterations is at most TICKS.
HORIZON, LONGEST_HORIZON = 200, 500  # ticks; longer as the task's discount asks
RATES = (0.03, 0.0006)
LARGEST_SLOPE = 3.0  # spreads of the reward, for half a command's range on one tick

WIDTHS = (1.0, 0.05)  # of a comparison in the reward, as a share of the gap between its sides
WIDE_SHARE = 0.25  # of a comparison stays at the first width, to show the way from afar
ENDING_WIDTH = 0.1  # at first, for failing and succeeding
NOISES = (0.3, 0.05)  # before the tanh
ROUGHNESS, SATURATION = 0.01, 0.001  # costs of Δu², and of the square of what the tanh is given

ONWARD_STARTS = 0.4  # of the rollouts go on from where one that survived ended. Of the others:
LOGGED_STARTS, CLOSE_STARTS = 0.15, 0.25  # from all over the log, and from near the equilibrium
CLOSE = 0.2  # of the log's spread
