"""What nodes say to one another, and how they connect. docs/wire.md describes it."""
