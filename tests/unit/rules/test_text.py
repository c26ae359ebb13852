from agent.text import did_you_mean, printable, quoted


def test_printable_escapes_what_a_terminal_would_act_on():
    assert printable("a\x1b[2J\n\x9b\u202e\ud800 \u00e9") == r"a\x1b[2J\n\x9b\u202e\ud800 " + "\u00e9"


def test_quoted_cuts_long_text():
    assert quoted("x" * 1000) == '"' + "x" * 61 + '..."'


def test_escapes_count_towards_the_length():
    assert len(quoted("\udcff" * 60)) == len(quoted("x" * 1000))


def test_a_suggestion_needs_a_close_choice():
    assert did_you_mean("NUMA", ["numa", "l3"]) == '; did you mean "numa"?'
    assert did_you_mean("rack", ["numa", "l3"]) == ""
