"""`python -m rigloop`."""

from rigloop.cli.main import main

main()
