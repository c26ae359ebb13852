"""The plugin side of the Node Resource Interface."""
