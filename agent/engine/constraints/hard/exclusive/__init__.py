"""The hard rules about which exclusive CPUs a container has, and which it holds idle."""
