"""The bundled Connectors server: /mcp, and the page that manages its connections."""
