"""The `kubectl nearfar` plugin."""
