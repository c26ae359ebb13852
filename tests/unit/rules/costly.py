"""The costliest annotations that the API server lets a pod have.

Run this module to time them. An argument sets the number of containers.
"""

import gc
import json
import re
import sys
import time
from itertools import islice

from agent.caches import Cache
from agent.config.model import Settings
from agent.demand.demand import demand_of
from agent.rules.compile import compile_pod
from agent.rules.preference_values import SYNTAXES
from agent.workload.model import Container, Pod, PodInfo, Qos, Resources
from tests.support.node import PREFERRED, REQUIRED, settings

MOST_BYTES = 256 << 10
NAMES = [f"c{n}" for n in range(32)]
SIZE = Resources(1000, 1000, 1 << 30, 1 << 30)
LABELS = {f"k{n}": "v" for n in range(256)}
POLICY = {"name": "all", "select": {}, "enforce": True, "placement": {"within": "socket", "wholeCores": True}}


def flow(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def filled(key, value=""):
    count = MOST_BYTES // (len(key(99999)) + len(value))
    return {key(n): value for n in range(count)}


def placed(**fields):
    return {"nearfar/placement": flow({"*": fields})}


def matching(tests):
    return {"nearfar/affinity": flow({"c0": [{"match": x} for x in tests]})}


def globs(patterns):
    return matching([{"key": "name", "operator": "MatchesAny", "values": patterns}])


def aliased(item):
    return {"nearfar/affinity": f"c0: [&a {flow(item)}{', *a' * 63}]"}


def for_each(names, value):
    return {f"nearfar/{name}": flow(dict.fromkeys(NAMES, value)) for name in names}


def cases():
    shapes = dict(single_cases())
    yield from shapes.items()
    # Keys, guesses and YAML have limits of their own, so their costs add up.
    slips = shapes["long misspelt keys"] | shapes["misspelt keys"]
    keys = dict(islice(shapes["keys that look like ours"].items(), 20_000))
    for name in ("many rules", "many warnings", "joint keys", "long durations", "short slips"):
        yield f"many keys and {name}", keys | slips | shapes[name]


def single_cases():
    mates = [{"containers": [NAMES[n % 32]], "topologyKey": "l3"} for n in range(512)]
    by_label = {"labelSelector": {}, "topologyKey": "l3", "matchLabelKeys": ["k0"]}
    words = [name for name, syntax in SYNTAXES.items() if not syntax.is_mapping]
    slips = {f"{name}x.resource-policy.nri.io{'.io' * 20}/container.{'c' * 50}": "" for name in words}
    long_slips = {f"{'prefer-' * 6}{n}.{'resource-policy.nri.' * 4}io/{'cpus-' * 12}x": "" for n in range(16)}
    wide = "[" + "".join(f"{chr(0x100 + n)}-\uffff" for n in range(84)) + "]"
    yield "foreign keys", filled(lambda n: f"{n:x}")
    yield "keys that look like ours", filled(lambda n: f"near{n:x}")
    yield "unknown keys with our prefix", filled(lambda n: f"nearfar/{n:x}")
    yield "unknown suffixes", filled(lambda n: f"tags.nearfar/p{n:x}")
    yield "keys for containers", filled(lambda n: f"tags.nearfar/container.{n:x}")
    yield "CRI-O's keys", filled(lambda n: f"cpu-quota.crio.io/c{n}", "x")
    yield "misspelt keys", slips
    yield "long misspelt keys", long_slips
    yield "many rules", placed(podAffinity={REQUIRED: mates})
    yield "many rules, read twice", placed(podAffinity={REQUIRED: [by_label, *mates[1:]]})
    yield "many label keys", placed(podAffinity={REQUIRED: [by_label | {"matchLabelKeys": [*LABELS]}] * 15})
    yield "many warnings", placed(podAffinity={REQUIRED: [{"topologyKey": "l3"}] * 64})
    unknown = {"matchLabels": {"a": "b"}}
    left_out = {"weight": 1, "podAffinityTerm": {"topologyKey": "l3", "namespaceSelector": unknown}}
    yield "terms that are left out", placed(podAffinity={PREFERRED: [left_out] * 300})
    slipped = [{"match": {"key": f"pod/label/{'a' * n}", "operator": "Exists"}} for n in range(56, 90)]
    yield "slips in both annotations", {f"nearfar/{x}affinity": flow({"c0": slipped}) for x in ("", "anti-")}
    short = [{"match": {"key": f"pod/label{n}/aaaaaaaa", "operator": "Exists"}} for n in range(250)]
    yield "short slips", {f"nearfar/{x}affinity": flow({"c0": short}) for x in ("", "anti-")}
    yield "many entries", {"nearfar/placement": flow({f"c{n}": {"within": "l3"} for n in range(1000)})}
    yield "many tolerations", for_each(["placement"], {"tolerations": [{"key": "k"}] * 32})
    yield "many pairs", {"nearfar/affinity": flow(dict.fromkeys(NAMES[:8], NAMES))}
    yield (
        "many weights",
        placed(podAffinity={PREFERRED: [{"weight": 1, "podAffinityTerm": x} for x in mates[:380]]}),
    )
    yield "many preferences", for_each(words, "true")
    yield "misspelt values", for_each(words, "normall")
    yield (
        "long misspelt values",
        {
            f"nearfar/{name}": flow({f"c{n}": f"{'pod-resources' * 2}{n}" for n in range(256)})
            for name in (
                "topologyhints",
                "memory-type",
                "quiet",
                "unlimited-burstable",
                "prefer-cpu-priority",
            )
        },
    )
    yield (
        "misspelt fields",
        {
            f"nearfar/{name}": flow({f"c{n}": {f"{'duration' * 4}{n}": 1} for n in range(256)})
            for name in ("cold-start", "irq-affinity", "allow.topologyhints", "deny.topologyhints")
        },
    )
    yield "lists of words", {"nearfar/memory-type": flow({f"c{n}": "hbm," * 120 + "hbm" for n in range(128)})}
    yield (
        "lists of words behind aliases",
        {"nearfar/memory-type": f"c: &a {'hbm,' * 120}hbm\n" + "".join(f"c{n}: *a\n" for n in range(64))},
    )
    yield (
        "long durations",
        {"nearfar/cold-start": flow({f"c{n}": {"duration": "1s" * 240} for n in range(128)})},
    )
    yield (
        "misspelt keys of rules",
        matching([{"key": f"pod/label/{'abcdefghij' * 8}{n}", "operator": "Exists"} for n in range(400)]),
    )
    yield "joint keys", matching([{"key": f":a.{n}" * 8, "operator": "Exists"} for n in range(512)])
    yield (
        "aliases of long values",
        aliased({"match": {"key": "name", "operator": "In", "values": ["\u200b" * 500] * 50}}),
    )
    yield "long globs", globs([f"{n}" + "?a" * 127 for n in range(2)])
    yield "many globs", globs([f"[a-{n}]?" for n in range(64)])
    yield "globs of many chunks", globs([f"{n}" + "*a" * 127 for n in range(2)])
    yield "globs of wide classes", globs([wide, wide[:-1] + "a]"])
    yield (
        "globs past the limit",
        {
            "nearfar/irq-affinity": flow(
                {
                    f"c{n}": {"claim": ["".join(f"*?{chr(0x100 + n * 80 + x)}" for x in range(80))]}
                    for n in range(240)
                }
            )
        },
    )
    yield "deep nesting", {"nearfar/placement": "[" * 65_000}
    yield "many documents", {"nearfar/placement": "---\n" * 16_000}
    yield (
        "many directives",
        {"nearfar/placement": "".join(f"%TAG !{n:x}! a\n" for n in range(5000)) + "--- a"},
    )
    yield (
        "many merges",
        {"nearfar/placement": flow({"<": [{f"c{n}": None} for n in range(1300)]}).replace('"<"', "<<")},
    )
    yield "many lines before a fault", {"nearfar/placement": "\n" * 65_000 + "a: b: c"}
    yield "a long word", {"nearfar/exclusive": "x" * 250_000}
    yield "a long value of CRI-O's", {"cpu-c-states.crio.io": "x" * 250_000}


def read_all(annotations, config, names=NAMES):
    """Do what the agent and the extender do for each container of a pod."""
    info = PodInfo(containers=dict.fromkeys(names, SIZE))
    pod = Pod("", "", "shop", "p", Qos.GUARANTEED, compile_pod(annotations, LABELS), LABELS, info=info)
    return [demand_of(Container(name, name, pod, SIZE), config) for name in names]


def milliseconds(annotations, config, names):
    gc.collect()
    # A new pod finds nothing in the caches.
    for cache in [x for x in gc.get_objects() if type(x) is Cache]:
        cache.clear()
    re.purge()
    began = time.process_time()
    read_all(annotations, config, names)
    return 1000 * (time.process_time() - began)


if __name__ == "__main__":
    names = [f"c{n}" for n in range(int(sys.argv[1]))] if sys.argv[1:] else NAMES
    print("   ms  with a policy")
    for name, annotations in cases():
        plain, with_policy = (
            min(milliseconds(annotations, x(), names) for _ in range(3))
            for x in (Settings, lambda: settings(policies=[POLICY]))
        )
        print(f"{plain:5.0f}  {with_policy:5.0f}  {name}")
