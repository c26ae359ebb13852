"""One line about an exception, for a notice."""

from traceback import walk_tb


def describe_fault(error: Exception) -> str:
    frames = list(walk_tb((error.__cause__ or error).__traceback__))
    where = f" (in {frames[-1][0].f_code.co_qualname}, line {frames[-1][1]})" if frames else ""
    return f"{type(error).__name__}: {error}{where}"
