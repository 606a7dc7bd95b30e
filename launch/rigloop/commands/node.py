"""rigloop node"""

from rigloop.cli.console import CatalogueGroup

command = CatalogueGroup(
    "node", package="rigloop.nodes", help="Run one node, by hand or on another machine."
)
