"""How far a set of CPUs is from devices, partners and memory."""
