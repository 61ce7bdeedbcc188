"""Finds the connectors: the bundled ones, and the user's own files."""

import importlib
import logging
import pkgutil
import re
import runpy
from dataclasses import dataclass, field

from dex_agents_cli_core.connectors.contract import connections_file
from dex_agents_cli_core.server.connectors import bundled
from dex_agents_cli_core.server.connectors.kit import Connector

log = logging.getLogger(__name__)


@dataclass
class Registry:
    connectors: dict[str, Connector] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)

    def add(self, connector: object) -> None:
        if not isinstance(connector, Connector):
            raise ValueError("it must set `connector` to a Connector")
        if not re.fullmatch(r"[a-z][a-z0-9-]{1,62}", connector.id):
            raise ValueError("an id is 2 to 63 small letters, digits and hyphens")
        if self.connectors.setdefault(connector.id, connector) is not connector:
            raise ValueError(f"the id {connector.id} is taken")


def load_registry() -> Registry:
    registry = Registry()
    for module in pkgutil.iter_modules(bundled.__path__, f"{bundled.__name__}."):
        registry.add(importlib.import_module(module.name).connector)
    for file in sorted(connections_file().parent.glob("[!.]*.py")):
        try:
            registry.add(runpy.run_path(str(file)).get("connector"))
        except (Exception, SystemExit) as error:
            log.exception("%s did not load", file)
            registry.problems.append(f"{file} did not load: {error}")
    return registry
