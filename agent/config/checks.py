"""What the configuration's types alone cannot say."""

from agent.config.model import CpuClass, Settings, Utilization
from agent.documents.node import Node
from agent.rules.glob import compile_glob
from agent.rules.labels import BUILT_IN_KEYS, KUBERNETES_KEYS, label_key, label_value, zone_name
from agent.rules.policy import read_policy
from agent.rules.policy_set import GLOB_KEYS
from agent.rules.selectors import read_label_map
from agent.text import quoted, suggestion
from topology.cpuset import ListSyntaxError, parse_list

SHIPPED_PROFILES = ("spread", "pack")
SHORTEST_MEASURE_SECONDS = 0.01


def profile_names(settings: Settings) -> list[str]:
    return list(dict.fromkeys((*SHIPPED_PROFILES, *settings.profiles)))


def check(document: Node, settings: Settings) -> None:
    """Raise DocumentError for the first fault. `settings` is the document, converted."""
    _check_reserved(document.at("reserved"))
    for zone in document.at("zones").items():
        _check_zone(zone)
    for tagging in document.at("tags").items():
        read_label_map(tagging.at("tags"))
        for key in ("namespace", "pod", "container"):
            _check_glob(tagging.at(key))
    for key in ("trustedNamespaces", "reservedPoolNamespaces"):
        for item in document.at(key).items():
            _check_glob(item)
    for item in document.at("quiet", "claimableInterrupts").items():
        _check_glob(item)
    for name, cpu_class in settings.cpu_classes.items():
        _check_cpu_class(document.at("cpuClasses", name), cpu_class)
    if settings.default_profile not in (names := profile_names(settings)):
        name = settings.default_profile
        raise document.at("defaultProfile").error(
            f"there is no profile {quoted(name)}{suggestion(name, names)}"
        )
    _check_policies(document.at("policies"), names)
    _check_measure(document.at("measure", "intervalSeconds"), settings)
    _check_thresholds(
        document.at("rebalancer", "strategies", "utilization"), settings.rebalancer.strategies.utilization
    )


def _check_measure(node: Node, settings: Settings) -> None:
    interval, strategies = settings.measure.interval_seconds, settings.rebalancer.strategies
    if 0 < interval < SHORTEST_MEASURE_SECONDS:
        raise node.must_be(f"0, which is off, or at least {SHORTEST_MEASURE_SECONDS}")
    if not interval and strategies.utilization.enabled and strategies.utilization.by == "use":
        raise node.error(
            "the strategy utilization with `by: use` needs measurements, but 0 switches them off"
        )
    if not interval and strategies.contention.enabled:
        raise node.error("the strategy contention needs measurements, but 0 switches them off")


def _check_policies(policies: Node, profiles: list[str]) -> None:
    lines: dict[str, int] = {}
    for policy in policies.items():
        name, select = policy.at("name"), policy.at("select")
        if label_value(name.text(), name.line) in lines:
            raise name.error(f"there is a policy {quoted(name.text())} already, at line {lines[name.text()]}")
        lines[name.text()] = name.line
        read_label_map(select.at("labels"))
        for key in GLOB_KEYS:
            _check_glob(select.at(key))
        if (profile := read_policy(policy, {}).entry.profile) and profile not in profiles:
            cause = f"there is no profile {quoted(profile)}{suggestion(profile, profiles)}"
            raise policy.at("placement", "profile").error(cause)


def _check_cpu_class(node: Node, cpu_class: CpuClass) -> None:
    for item in node.at("namespaces").items():
        _check_glob(item)
    least, most = cpu_class.min_frequency_mhz, cpu_class.max_frequency_mhz
    if least and most and least > most:
        raise node.at("minFrequencyMHz").error(f"minFrequencyMHz, {least}, is above maxFrequencyMHz, {most}")


def _check_reserved(node: Node) -> None:
    cpus, count = node.at("cpus"), node.at("count")
    if not cpus.is_null:
        if not count.is_null:
            raise count.key_error("reserved takes cpus or count, not both")
        _check_cpus(cpus)


def _check_zone(node: Node) -> None:
    cpus, zone = node.at("cpus"), node.at("zone")
    if cpus.is_null == zone.is_null:
        raise node.error(
            "an item of zones needs either cpus or zone" + ("" if cpus.is_null else ", not both")
        )
    if cpus.is_null:
        zone_name(zone.text(), zone.line)
    else:
        _check_cpus(cpus)
    labels = node.at("labels")
    for key in read_label_map(labels):
        if key in BUILT_IN_KEYS or key in KUBERNETES_KEYS:
            raise labels.at(key).key_error(f"{quoted(key)} is a built-in label; choose another key")
    for taint in node.at("taints").items():
        label_key(taint.at("key").text(), taint.at("key").line)
        label_value(taint.at("value").text_or(""), taint.at("value").line)


def _check_cpus(node: Node) -> None:
    try:
        cpus = parse_list(node.text())
    except ListSyntaxError as error:
        raise node.error(f"cpus is not a CPU list: {error}") from None
    if not cpus:
        raise node.must_be("a CPU list such as 0-3,8")


def _check_glob(node: Node) -> None:
    if compile_glob(node.text()).malformed:
        raise node.error(f"the pattern {quoted(node.text())} is malformed")


def _check_thresholds(node: Node, utilization: Utilization) -> None:
    for name in utilization.low.__struct_fields__:
        low, high = getattr(utilization.low, name), getattr(utilization.high, name)
        if low is not None and high is not None and low >= high:
            place = node.at("high", name) if node.at("low", name).is_null else node.at("low", name)
            raise place.error(f"the low threshold for {name}, {low}, must be below the high one, {high}")
