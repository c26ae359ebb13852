"""Every hard rule."""

from agent.engine.constraints.base import Constraint
from agent.engine.constraints.hard import (
    device_locality,
    isolated_cpus,
    node_affinity,
    pod_affinity,
    profile_filters,
    taints,
    whole_cores,
    within,
)

CONSTRAINTS: tuple[Constraint, ...] = (
    node_affinity.NodeAffinity(),
    within.Within(),
    whole_cores.WholeCores(),
    isolated_cpus.IsolatedCpus(),
    device_locality.DeviceLocality(),
    taints.Taints(),
    profile_filters.ProfileFilters(),
    pod_affinity.PodAffinity(),
    pod_affinity.OthersAntiAffinity(),
)
"""A running container that cannot keep them all keeps the earlier ones."""
