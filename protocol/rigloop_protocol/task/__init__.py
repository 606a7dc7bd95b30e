"""The task: what is measured, what can be commanded, and what counts as good."""
