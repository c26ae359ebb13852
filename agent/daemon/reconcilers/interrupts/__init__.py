"""Keeps interrupts off quiet CPUs."""
