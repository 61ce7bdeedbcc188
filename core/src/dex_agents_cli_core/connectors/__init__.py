"""The bridge from MCP servers to tools."""
