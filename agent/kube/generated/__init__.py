"""Code generated from ../protos by `make kube-protos`."""
