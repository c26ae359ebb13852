"""The quality benchmark's workloads, played to a real plugin and judged from the cpusets that result."""

from tests.benchmarks import quality_workload as workload
from tests.benchmarks.contenders import bare_node, plugged_in
from tests.benchmarks.synchronize import until_quiet
from tests.support.kubelet import make_container, make_pod
from topology.cpuset import members, parse_list
from topology.synthetic import synthetic_machine


async def weight_met(contender, seed, movable):
    """The share met once the plugin has gone quiet. It does not wait out nearfar's 30 s cool-down."""
    machine = synthetic_machine(workload.MACHINE)
    arrivals = workload.generate(seed)
    async with (
        bare_node(contender, machine) as (node, runtime),
        plugged_in(contender.command(node), node, runtime) as process,
    ):
        containers = {each.name: await runtime.launch(*_pod_of(each, movable)) for each in arrivals}
        await until_quiet(process.pid)
        cpus = {
            name: parse_list(runtime.cpuset(each)[0]) or machine.cpus for name, each in containers.items()
        }
    met, total = workload.weight_met(arrivals, {name: set(members(mask)) for name, mask in cpus.items()})
    return met / total


def _pod_of(member, movable):
    resources = {"cpu": member.cpus * 1000, "memory_limit": workload.MEMORY}
    annotations = member.annotations("resource-policy.nri.io", movable)
    qos = "Guaranteed" if member.exclusive else "Burstable"
    pod = make_pod(member.name, qos=qos, labels=member.labels, annotations=annotations, **resources)
    # With no CPU limit the peer gives a sharer a whole socket, and so could meet none of its affinities.
    return pod, make_container(pod, workload.CONTAINER, cpu_limit=member.cpus * 1000, **resources)
