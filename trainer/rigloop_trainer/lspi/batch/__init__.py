"""The parts that the methods of `train` are put together from."""
