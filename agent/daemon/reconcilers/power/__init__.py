"""Sets the wake-up latency and the frequency of exclusive CPUs."""
