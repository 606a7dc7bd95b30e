"""What the commands share: the entry point, options, output and requests to a running loop."""
