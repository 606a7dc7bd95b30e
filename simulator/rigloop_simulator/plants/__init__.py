"""One module for each `kind` of `[plant]`; its `KIND` is a `Model` or an `Adapter`."""
