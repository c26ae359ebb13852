"""Annotations, compiled to one rule model."""
