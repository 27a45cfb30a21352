"""The board over HTTP: MCP, the tools, the events and the wake stream."""
