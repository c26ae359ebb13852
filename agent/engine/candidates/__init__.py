"""For one container: which zones can hold it, and their rank."""
