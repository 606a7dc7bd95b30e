"""Threads on this machine's cores."""
