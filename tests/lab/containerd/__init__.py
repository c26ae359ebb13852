"""A package, so that pytest stops these tests' agent before the Kubernetes tests start theirs."""
