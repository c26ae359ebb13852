"""Strategies nominate moves; one executor checks and applies them."""
