"""A plant's equations as one tick of a program, with the defects of real hardware."""
