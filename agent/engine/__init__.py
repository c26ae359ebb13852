"""The placement engine: state and an event in, decisions out. No I/O and no clock."""
