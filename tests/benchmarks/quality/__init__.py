"""How well containers are placed, judged from their CPUs and memory nodes alone: `make quality`."""
