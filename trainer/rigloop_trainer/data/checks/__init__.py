"""The data check: what would make a policy unsound, found before training.

Each check raises `InputError` for what cannot work, and yields a note for what may not.
"""
