"""rigloop node"""

from rigloop.console import CatalogueGroup

command = CatalogueGroup(
    "node", package="rigloop.nodes", help="Run one node, by hand or on another machine."
)
