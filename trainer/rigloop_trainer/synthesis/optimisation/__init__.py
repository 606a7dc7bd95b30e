"""Policy optimisation: a network, trained by back-propagation through time in the model.

`relaxation` makes the task smooth, `unrolling` turns the closed loop into a recurrence with its
adjoint, `kernel` runs both beside the network, and `ascent` follows the gradient by `soap`.
"""
