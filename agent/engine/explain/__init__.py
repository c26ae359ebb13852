"""Reports, warnings and the sentences of refusals."""
