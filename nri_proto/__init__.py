"""The plugin side of NRI: subclass `plugin.Plugin` and hand it to `client.serve`."""
