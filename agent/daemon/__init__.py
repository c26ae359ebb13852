"""The running agent: NRI events in, cgroup writes out."""
