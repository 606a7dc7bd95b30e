"""`python -m rigloop`."""

from rigloop.cli import main

main()
