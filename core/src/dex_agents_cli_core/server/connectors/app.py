"""The routes of the bundled Connectors. The server's guard stands in front of them all."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from mcp.server.streamable_http_manager import StreamableHTTPASGIApp
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from dex_agents_cli_core.server.connectors.endpoint import mcp_endpoint
from dex_agents_cli_core.server.connectors.page import CALLBACK, PAGE, Page
from dex_agents_cli_core.server.connectors.registry import load_registry
from dex_agents_cli_core.tasks import in_background

STATIC = Path(__file__).with_name("static")


@asynccontextmanager
async def connectors_app() -> AsyncIterator[list[BaseRoute]]:
    registry = await in_background(load_registry)
    page, endpoint = Page(registry), mcp_endpoint(registry)
    async with endpoint.run():
        yield [
            Route("/mcp", StreamableHTTPASGIApp(endpoint)),
            Route("/api/v2/connector-connections", page.statuses),
            Route(PAGE, _shell),
            Route(f"{PAGE}/api", page.overview),
            Route(f"{PAGE}/api/authorize", page.authorize, methods=["POST"]),
            Route(f"{PAGE}/api/test", page.test, methods=["POST"]),
            Route(f"{PAGE}/api/remove", page.remove, methods=["POST"]),
            Route(CALLBACK, page.callback),
            Mount(f"{PAGE}/static", StaticFiles(directory=STATIC)),
        ]


async def _shell(request: Request) -> Response:
    return FileResponse(STATIC / "connectors.html")
