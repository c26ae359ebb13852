"""Written by `make nri-protos` from ../protos. Do not edit."""
