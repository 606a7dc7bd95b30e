"""The data check: what would make a policy unsound, found before training.

Each check yields typed findings, and `findings.py` has their words.
"""
