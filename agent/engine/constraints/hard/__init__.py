"""One file for each hard rule. `constraints.registry` lists them."""
