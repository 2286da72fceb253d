"""Tools: what one is, the gate that every call passes, and the built-in ones."""
