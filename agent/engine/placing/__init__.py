"""Changes placements: admit, preempt, resize, restore."""
