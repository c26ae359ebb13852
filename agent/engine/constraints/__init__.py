"""One file for each hard rule, and the weights of the soft rules."""
