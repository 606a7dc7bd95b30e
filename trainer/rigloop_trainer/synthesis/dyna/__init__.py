"""Learning for plants with contacts, which no smooth model fits.

A network is fitted to the transitions. An actor and a critic learn from those, and from short
rollouts in that network, as in Dyna and MBPO (Janner et al. 2019, arXiv 1906.08253). Nothing is
differentiated through the dynamics, so impacts and dead zones do no harm.
"""
