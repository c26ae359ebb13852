"""The schemas of the YAML inside the affinity and placement annotations."""

from collections.abc import Iterable

from agent.rules import size_limits
from agent.rules.affinity import INT32
from agent.rules.cpu_terms import NAME_FIELD
from agent.rules.expressions import OPERATOR_NAMES, OPERATORS
from agent.rules.model import PLAIN_INTEGER, CpuOperator, Strength, TaintEffect
from agent.rules.placement_annotation import AFFINITY_FIELDS, DISTRIBUTIONS, FIELDS
from agent.rules.selectors import LABEL_OPERATORS
from agent.rules.spread_terms import ACTIONS, INCLUSION_POLICIES, REQUIRED_FIELDS
from agent.rules.strengths import STRENGTHS, WEIGHTS
from agent.rules.tolerations import COMPARISONS
from agent.rules.tolerations import OPERATORS as TOLERATION_OPERATORS
from schemas.source.parts import (
    LABEL_KEY,
    LABEL_VALUE,
    LABELS,
    SCALAR,
    ZONE,
    Schema,
    array,
    document,
    nullable,
    record,
    ref,
    whole,
)

_TEXT = {"type": SCALAR, "maxLength": size_limits.TEXT_LENGTH}
_NAME = _TEXT | {"minLength": 1}
_TEXTS = array(_TEXT, maxItems=size_limits.VALUES)


def _values_for(operators: Iterable[str], **constraints: object) -> Schema:
    then: Schema = {"properties": {"values": constraints}}
    if constraints.get("minItems"):
        then = {"properties": {"values": constraints | {"type": "array"}}, "required": ["values"]}
    return {"if": {"properties": {"operator": {"enum": list(operators)}}}, "then": then}


def _by_container(entry: Schema) -> Schema:
    return {"type": ["object", "null"], "additionalProperties": nullable(entry)}


def rule_definitions() -> Schema:
    counts = [
        _values_for(
            [name for name, it in OPERATORS.items() if it.arity == count], minItems=count, maxItems=count
        )
        for count in (0, 1)
    ]
    expression = record(
        {"key": _TEXT, "operator": {"enum": list(OPERATOR_NAMES)}, "values": _TEXTS},
        ["operator"],
        allOf=counts,
    )
    weight = {"type": "integer", "minimum": INT32[0], "maximum": INT32[1]}
    rule = record({"scope": ref("expression"), "match": ref("expression"), "weight": weight}, ["match"])
    return {"rule": rule, "expression": expression}


def affinity_schema() -> Schema:
    body = {
        "anyOf": [_by_container(_TEXTS), _by_container(array(ref("rule")))],
        "$defs": rule_definitions(),
    }
    return document("The value of nearfar/affinity and nearfar/anti-affinity", body)


def _requirement(operators: Iterable[str], key: Schema, value: Schema) -> Schema:
    integer = {"type": ["string", "integer"], "pattern": "^[-+]?[0-9]{1,18}$"}
    names = list(operators)
    counts = [_values_for(["In", "NotIn"], minItems=1, items=value)]
    if "Exists" in names:
        counts.append(_values_for(["Exists", "DoesNotExist"], maxItems=0))
    if "Gt" in names:
        counts.append(_values_for(["Gt", "Lt"], minItems=1, maxItems=1, items=integer))
    return record(
        {"key": key, "operator": {"enum": names}, "values": _TEXTS}, ["key", "operator"], allOf=counts
    )


def _strengths(required: Schema, term_field: str, term: Schema) -> Schema:
    weight = {"type": "integer", "minimum": WEIGHTS[0], "maximum": WEIGHTS[1]}
    preferred = array(record({"weight": weight, term_field: term}, ["weight", term_field]))
    return record(
        {
            name: preferred if strength is Strength.PREFERRED else required
            for name, strength in STRENGTHS.items()
        }
    )


def _affinity_definitions() -> Schema:
    terms = record({"nodeSelectorTerms": array(ref("nodeSelectorTerm"), minItems=1)}, ["nodeSelectorTerms"])
    keyed = ref("podAffinityTerm") | {"required": ["topologyKey"], "properties": {"topologyKey": LABEL_KEY}}
    return {
        "nodeAffinity": _strengths(terms, "preference", ref("nodeSelectorTerm")),
        "podAffinity": _strengths(array(keyed), "podAffinityTerm", keyed),
        "podAntiAffinity": _strengths(array(keyed), "podAffinityTerm", ref("podAffinityTerm")),
        "nodeSelectorTerm": record(
            {
                "matchExpressions": array(_requirement(map(str, CpuOperator), LABEL_KEY, LABEL_VALUE)),
                "matchFields": array(_requirement(["In", "NotIn"], {"const": NAME_FIELD}, ZONE)),
            }
        ),
        "podAffinityTerm": record(
            {
                "labelSelector": ref("labelSelector"),
                "topologyKey": {"anyOf": [LABEL_KEY, {"const": ""}]},
                "containers": _TEXTS,
                "namespaces": _TEXTS,
                "namespaceSelector": ref("labelSelector"),
                "matchLabelKeys": array(LABEL_KEY),
                "mismatchLabelKeys": array(LABEL_KEY),
            }
        ),
        "labelSelector": record(
            {
                "matchLabels": LABELS,
                "matchExpressions": array(_requirement(LABEL_OPERATORS, LABEL_KEY, LABEL_VALUE)),
            }
        ),
    }


def _toleration() -> Schema:
    fields = {
        "key": {"anyOf": [LABEL_KEY, {"const": ""}]},
        "operator": {"enum": [*TOLERATION_OPERATORS, ""]},
        "value": {"type": SCALAR},
        "effect": {"enum": [*map(str, TaintEffect), ""]},
        "tolerationSeconds": {"type": "integer"},
    }
    timed = {"required": ["tolerationSeconds"], "properties": {"tolerationSeconds": {"type": "integer"}}}
    exists = {"required": ["operator"], "properties": {"operator": {"const": "Exists"}}}
    compares = {"required": ["operator"], "properties": {"operator": {"enum": list(map(str, COMPARISONS))}}}
    integer = {"type": ["string", "integer"], "pattern": whole(PLAIN_INTEGER)}
    constraints = [
        {
            "if": compares,
            "then": {"required": ["value"], "properties": {"value": integer}},
            "else": {"properties": {"value": nullable(LABEL_VALUE)}},
        },
        {"if": timed, "then": {"required": ["effect"], "properties": {"effect": {"const": "NoExecute"}}}},
        {
            "if": exists,
            "then": {"properties": {"value": {"enum": ["", None]}}},
            "else": {"required": ["key"], "properties": {"key": LABEL_KEY}},
        },
    ]
    return record(fields, allOf=constraints)


def _spread_constraint() -> Schema:
    count = {"type": "integer", "minimum": 1, "maximum": INT32[1]}
    fields = {
        "maxSkew": count,
        "topologyKey": LABEL_KEY,
        "whenUnsatisfiable": {"enum": list(ACTIONS)},
        "labelSelector": ref("labelSelector"),
        "matchLabelKeys": array(LABEL_KEY),
        "minDomains": count,
        "nodeAffinityPolicy": {"enum": list(INCLUSION_POLICIES)},
        "nodeTaintsPolicy": {"enum": list(INCLUSION_POLICIES)},
    }
    soft = {"properties": {"whenUnsatisfiable": {"const": "ScheduleAnyway"}}}
    return record(fields, REQUIRED_FIELDS) | {
        "if": soft,
        "then": {"properties": {"minDomains": {"type": "null"}}},
    }


def entry_definitions() -> Schema:
    affinities = {name: ref(name) for name in AFFINITY_FIELDS}
    fields = {
        "nodeName": {"anyOf": [ZONE, {"const": ""}]},
        "nodeSelector": LABELS,
        "affinity": record(affinities),
        **affinities,
        "tolerations": array(ref("toleration"), maxItems=size_limits.LIST_LENGTH),
        "within": LABEL_KEY,
        "wholeCores": {"type": "boolean"},
        "own": LABEL_KEY,
        "localMemory": {"type": "boolean"},
        "distribute": LABEL_KEY,
        "distributeOver": {"enum": list(DISTRIBUTIONS)},
        "threadsPerCore": {"enum": [1]},
        "topologySpreadConstraints": array(_spread_constraint(), maxItems=size_limits.LIST_LENGTH),
        "nearDevices": array(_NAME, maxItems=size_limits.LIST_LENGTH),
        "profile": _NAME,
    }
    return {"entry": record(fields), **_affinity_definitions(), "toleration": _toleration()}


def placement_schema() -> Schema:
    names = {"not": {"enum": [name for name in FIELDS if not name.islower()]}}
    body = _by_container(ref("entry")) | {"propertyNames": names, "$defs": entry_definitions()}
    return document("The value of nearfar/placement", body)
