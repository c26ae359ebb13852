"""YAML and JSON, read into trees that remember their lines."""
