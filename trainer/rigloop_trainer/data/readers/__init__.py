"""A reader for each format. `opening.py` chooses one, and each gives a `Table`."""
