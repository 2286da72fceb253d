"""The Agent Client Protocol: an editor's requests in, an agent's events out."""
