"""Writing logs, and looking at them."""
