"""What the strategy `contention` knows: the load to expect, and how its moves turned out."""
