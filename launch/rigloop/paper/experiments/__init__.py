"""One module for each NAME of `rigloop paper`; its `run` takes a `Sweep` and returns a `Result`."""
