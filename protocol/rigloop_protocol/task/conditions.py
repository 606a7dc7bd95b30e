"""How near a state is to making one of the task's conditions true.

A constant reward says nothing until the goal is reached or the plant falls. The comparisons in
`succeeds_when`, `holds_when` and `fails_when` say much more.
"""

from rigloop_protocol.program.graph import Op, Value
from rigloop_protocol.task.expressions import Scope, evaluate
from rigloop_protocol.task.schema import Task


def slacks(task: Task, key: str, signals: Scope) -> list[Value]:
    """Return a number for each comparison in a condition: positive where it makes that true."""
    text = getattr(task.episode, key)
    return [] if text is None else _comparisons(evaluate(text, signals))


def _comparisons(condition: Value) -> list[Value]:
    parts = condition.arguments
    if condition.op in (Op.LESS, Op.LESS_EQUAL):
        return [parts[1] - parts[0]]
    if condition.op is Op.EQUAL and parts[1].is_constant(0):  # not
        return [-margin for margin in _comparisons(parts[0])]
    if condition.op in (Op.MAXIMUM, Op.MULTIPLY):  # or, and
        return [margin for part in parts for margin in _comparisons(part)]
    return []
