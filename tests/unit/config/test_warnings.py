from tests.support.node import Node


def test_the_node_says_how_to_get_what_a_filter_that_always_runs_suggests():
    node = Node(profiles={"strict": {"filters": ["wholeCores", "localMemory", "within"]}})
    whole_cores, within = node.engine.report().warnings
    assert '"wholeCores: true"' in whole_cores
    assert '"within: numa"' in within
    node.reconfigure(profiles={"strict": {"filters": ["localMemory"], "scorers": {"wholeCores": 5}}})
    assert node.engine.report().warnings == ()
