"""Integer programs, solved to proven optimality by HiGHS."""

from highspy import Highs, HighsModelStatus


def new_program():
    program = Highs()
    program.silent()
    program.setOptionValue("threads", 1)
    program.setOptionValue("mip_rel_gap", 0)
    return program


def minimize(program, objective):
    """The least value of an objective whose values are whole numbers; None if nothing is feasible."""
    program.minimize(objective)
    status = program.getModelStatus()
    if status == HighsModelStatus.kInfeasible:
        return None
    if status != HighsModelStatus.kOptimal:
        raise RuntimeError(f"the solver proved no optimum: {program.modelStatusToString(status)}")
    return round(program.getObjectiveValue())
