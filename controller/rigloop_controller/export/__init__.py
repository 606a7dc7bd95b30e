"""A policy as one C99 header: the same graph that `Policy.act` runs, spelled in C."""
