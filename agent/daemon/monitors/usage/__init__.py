"""Measures what containers use, and what holds them back."""
