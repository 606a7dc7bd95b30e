"""One module for each `--method` of `train`; its `fit` takes a `Job` and returns a `Fit`."""
