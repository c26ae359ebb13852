"""The only place that builds and connects the daemon's parts."""
