"""One module for each `kind` of `[basis]`; its `KIND` is a `Basis`."""
