"""What the engine knows, and the journal that undoes a trial."""
