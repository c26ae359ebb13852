"""Grafana's JSON for a dashboard, from rows of panels."""

import json
from typing import Any

Json = dict[str, Any]

_SOURCE = {"type": "prometheus", "uid": "${datasource}"}
_GRID_WIDTH = 24
_HEIGHTS = {"stat": 4, "timeseries": 8, "table": 8}


def _panel(kind: str, title: str, about: str, queries: dict[str, str], fields: Json, **rest: Any) -> Json:
    """`queries` are by their legends."""
    now_only = kind != "timeseries"
    targets = [
        {
            "refId": chr(ord("A") + index),
            "datasource": _SOURCE,
            "expr": query,
            "legendFormat": legend,
            "instant": now_only,
            "range": not now_only,
            "format": "table" if kind == "table" else "time_series",
        }
        for index, (legend, query) in enumerate(queries.items())
    ]
    config = {"defaults": fields, "overrides": []}
    panel = {"type": kind, "title": title, "description": about, "datasource": _SOURCE}
    return panel | {"targets": targets, "fieldConfig": config} | rest


def stat(title: str, about: str, query: str, unit: str = "none", *, should_be_zero: bool = False) -> Json:
    steps: list[Json] = [{"color": "green" if should_be_zero else "text", "value": None}]
    steps += [{"color": "red", "value": 1}] if should_be_zero else []
    fields = {"unit": unit, "noValue": "-", "thresholds": {"mode": "absolute", "steps": steps}}
    options = {
        "reduceOptions": {"calcs": ["lastNotNull"]},
        "colorMode": "value",
        "graphMode": "none",
        "justifyMode": "auto",
        "orientation": "auto",
        "textMode": "value",
        "wideLayout": True,
        "showPercentChange": False,
        "percentChangeColorMode": "standard",
    }
    return _panel("stat", title, about, {title: query}, fields, options=options)


def graph(title: str, about: str, queries: dict[str, str], unit: str = "short") -> Json:
    legend = {"showLegend": True, "displayMode": "list", "placement": "bottom", "calcs": []}
    options = {"legend": legend, "tooltip": {"mode": "multi", "sort": "desc"}}
    return _panel("timeseries", title, about, queries, {"unit": unit, "min": 0}, options=options)


def table(title: str, about: str, query: str, value: str, unit: str = "none", node_link: str = "") -> Json:
    """The query's labels, and its value in the column named `value`, if any, greatest first."""
    organize = {
        "excludeByName": {"Time": True, "Value": not value},
        "renameByName": {"Value": value or "Value"},
    }
    order = [{"displayName": value, "desc": True}] if value else []
    panel = _panel(
        "table",
        title,
        about,
        {"": query},
        {"unit": unit},
        options={"frameIndex": 0, "showHeader": True, "sortBy": order},
        transformations=[{"id": "organize", "options": organize}],
    )
    if node_link:
        links = {"id": "links", "value": [{"title": "Open this node", "url": node_link}]}
        override = {"matcher": {"id": "byName", "options": "instance"}, "properties": [links]}
        panel["fieldConfig"]["overrides"].append(override)
    return panel


def choice(name: str, label: str, query: str) -> Json:
    """A variable whose values come from Prometheus, and are read again when the time range changes."""
    return {
        "type": "query",
        "name": name,
        "label": label,
        "datasource": _SOURCE,
        "query": query,
        "refresh": 2,
        "sort": 1,
    }


def dashboard(uid: str, title: str, sections: dict[str, list[list[Json]]], *variables: Json) -> str:
    """Each section has a heading and lines of panels. The panels of a line share its width."""
    panels: list[Json] = []
    top = 0

    def add(panel: Json, left: int, width: int, height: int) -> None:
        panels.append(
            {"id": len(panels) + 1, **panel, "gridPos": {"x": left, "y": top, "w": width, "h": height}}
        )

    for heading, lines in sections.items():
        add({"type": "row", "title": heading, "collapsed": False, "panels": []}, 0, _GRID_WIDTH, 1)
        top += 1
        for line in lines:
            height = max(_HEIGHTS[panel["type"]] for panel in line)
            for index, panel in enumerate(line):
                left, right = (_GRID_WIDTH * edge // len(line) for edge in (index, index + 1))
                add(panel, left, right - left, height)
            top += height
    source = {"type": "datasource", "name": "datasource", "label": "Data source", "query": "prometheus"}
    document = {
        "uid": uid,
        "title": title,
        "tags": ["nearfar"],
        "schemaVersion": 39,
        "time": {"from": "now-6h", "to": "now"},
        "refresh": "1m",
        "graphTooltip": 1,
        "annotations": {"list": []},
        "templating": {"list": [source, *variables]},
        "panels": panels,
    }
    return json.dumps(document, indent=1) + "\n"
