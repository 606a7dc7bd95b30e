"""What nodes say to one another, and how they connect. docs/reference/wire.md describes it."""
