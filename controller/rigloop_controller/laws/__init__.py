"""One module for each `kind` of control law; its `KIND` is a `Law`."""
