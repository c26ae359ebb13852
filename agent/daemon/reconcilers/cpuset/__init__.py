"""Keeps cpuset.cpus and cpuset.mems as they were decided."""
