"""The tuned numbers of policy optimisation. A pair runs from the first iteration to the last."""

RELIABLE, SMALL_REGRET = 0.9, 0.05  # A simple law will do: its success rate, and spreads a tick.

HIDDEN = (47, 47)  # With the unit that carries the biases, each fills three vectors of 16.
ITERATIONS, ROLLOUTS = 300, 32
HORIZON, LONGEST_HORIZON = 200, 600  # ticks; longer as the task's discount asks
RATES = (0.01, 0.0005)
LARGEST_NORM = 1.0  # of the state's adjoint, in spreads of the reward for ever

WIDTHS = (1.0, 0.05)  # of a comparison in the reward, as a share of the gap between its sides
ENDING_WIDTH = 0.1  # the same, for failing and succeeding
NOISES = (0.3, 0.05)  # before the tanh
ROUGHNESS, SATURATION = 0.01, 0.001  # costs of Δu², and of the square of what the tanh is given

LOGGED_STARTS, CLOSE_STARTS = 0.25, 0.25  # shares: from all over the log, and near the equilibrium
CLOSE = 0.2  # of the log's spread
