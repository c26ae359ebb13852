"""What one pod's annotations may hold. They come from tenants, and every container start waits on them."""

from agent.documents.parser import Limits

ANNOTATIONS = 128
KEYS = 1024
"""No more of our keys are even put in order of precedence."""
CHARACTERS = 64 * 1024
YAML = Limits(depth=20, aliases=64, values=4096)
RULES = 512
OUTWARD_RULES = 64
"""Rules that look outside their own pod. Every new container on the node may be tested against these."""
OUTWARD_TESTS = 128
"""Conditions in those rules. Here and in the next two, a joint key counts once for each of its parts."""
PATTERNS = 64
PATTERN_CHARACTERS = 512
TRIED_PATTERN_CHARACTERS = 2 * PATTERN_CHARACTERS
"""A pattern that is turned down has been compiled too."""
SCANNING_COST = 8
"""How many times a pattern counts if it has a ? or a class between two stars."""
CPU_REQUIREMENTS = 128
INVALID_VALUES = 64
"""Of preferences. Each costs a guess at what was meant."""
WARNINGS = 32

# These are for one item, not for the pod.
TEXT_LENGTH = 512
PATTERN_LENGTH = 256
VALUES = 256
JOINT_KEY_PARTS = 8
LIST_LENGTH = 32
"""Tolerations, devices, tags or paths."""
