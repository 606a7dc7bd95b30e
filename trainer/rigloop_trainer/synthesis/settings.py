"""The tuned numbers of synthesis. Those of the objective are in `evaluation/objective.py`."""

# Scoring
SCORING_ROUNDS = 4  # episodes for each member, when candidates are compared
FINALISTS = 3  # which then run whole episodes
TIE = 1e-3  # of the value, within which a policy on the user's own basis wins

# The equilibrium
GUESSES, GUESSING_ROUNDS, NEWTON_STEPS = 120, 7, 3
PLAUSIBLE_STATES = 2000

# LQR
NEAR = 0.5  # of the log's spread: the region that is linearised, and that costs are taken over
LINEARISING_SAMPLES = 6000
MAX_PROBES = 16  # commands that are tried from each sampled state
FLOORS = (1e-4, 0.02, 1.0)  # the least cost of a signal, against the dearest
EFFORTS = (1e-4, 1e-3, 1e-2, 0.1, 1.0, 10.0, 100.0)  # added to the task's own cost of a command
FADE = 0.9998  # a discount on A, so that a drift which no command can stop has a finite cost

# CMA-ES
POPULATION, SEARCH_EPISODES = 24, 12
MIN_GENERATIONS, MAX_GENERATIONS = 8, 80
SEARCH_WORK = 2.2e9  # instructions for one search: about half a second
LAP = 6  # generations, after each of which a search may be given up
NEGLIGIBLE = 0.01  # of the reward's spread, over an episode: parents so alike end a search
MAX_GAINS = 45  # of a polynomial

# Fitted Q-iteration
Q_SAMPLES = 3000
FEATURES, MIN_FEATURES, MAX_WEIGHTS = 80, 20, 600
WIDTHS = (0.8, 1.5, 2.5)
STRIDE = 0.15  # of a signal's spread, in one sample
Q_DISCOUNT = 0.97  # a sample
RIDGES = (1e-7, 1e-5)  # a sample
SWEEPS = (20, 60)

# Switching to LQR
RADII = (0.15, 0.3, 0.6, 1.2)  # of the log's spread
CLOSE = 0.1  # of it too: where the regulator's own episodes start
