"""An MCP server over HTTP, on the makers' own package. Its argument is its port."""

import sys

from mcp.server.fastmcp import FastMCP

server = FastMCP("kit", host="127.0.0.1", port=int(sys.argv[1]), log_level="ERROR")


@server.tool()
def greet(who: str) -> str:
    return f"hello {who}"


server.run("streamable-http")
