"""Pods and containers as plain values."""
