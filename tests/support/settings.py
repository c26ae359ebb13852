"""Settings from the text of a configuration."""

from agent.config.load import Configuration


def settings_from_text(text, node_labels=None, name="the configuration"):
    return Configuration(text, name).for_node(node_labels or {})
