"""The machine as CPU sets: its zones, and how the configuration divides them."""
