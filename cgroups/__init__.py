"""Find, read and write a container's cgroup v2 files."""
