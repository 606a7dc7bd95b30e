"""The ways of making a policy that are tried in a fitted plant."""
