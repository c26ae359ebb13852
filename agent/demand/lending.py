"""Whether a container lends its exclusive CPUs to BestEffort containers."""

from agent.rules.model import ContainerRules, QuietLevel


def obstacle_to_lending(rules: ContainerRules, quiet: QuietLevel) -> str:
    """Return a warning if it asks both to lend and to be alone. To be alone wins."""
    if not rules.preferences.lend:
        return ""
    if quiet is not QuietLevel.NONE:
        return f"lend has no effect at the quiet level {quiet}"
    if rules.own:
        return f"lend has no effect with own: {rules.own}"
    return ""
