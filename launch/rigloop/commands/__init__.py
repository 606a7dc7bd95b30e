"""One module for each subcommand, holding it as `command`.

`rigloop --help` imports them all, so each imports what is heavy inside its function.
"""
