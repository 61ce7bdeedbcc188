"""The local server: bootstrapper, session page and bundled Connectors."""
