"""Which devices a container uses, and where they are."""
