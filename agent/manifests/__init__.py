"""Kubernetes manifests, read into pods."""
