"""The nearfar command."""
