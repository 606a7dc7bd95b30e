"""The part of a header that keeps references. It is outside the law, since no reset clears it."""

from typing import NamedTuple

from rigloop_controller.export.syntax import literal, unit_of
from rigloop_protocol.task.references import signal_of
from rigloop_protocol.task.schema import Task

_NOTE = """
 *
 * A reference that is NaN or out of its range leaves the last one in force, and
 * so does a null pointer. ${name}_reset does not clear it: to start with none,
 * make the state static or set it to {0}."""
# Callers may hand `reset` a state that holds anything, so a flag of 0 or 1 would not do.
_DEFINITIONS = """
#define ${name}_IS_SET 0x9E3779B9UL

#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
/* Returns the last value of a reference that was in its range, or NaN if none has been. */
static inline float ${name}_keep(${name}_state *state, const float *reference, int i, float low,
        float high) {
    if (reference && reference[i] >= low && reference[i] <= high) {
        state->reference[i] = reference[i];
        state->is_set[i] = ${name}_IS_SET;
    }
    return state->is_set[i] == ${name}_IS_SET ? state->reference[i] : NAN;
}
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic pop
#endif
"""


class ReferenceCode(NamedTuple):
    """Templates of what references add to each place in a header. They define `asked0`, ..."""

    note: str = ""
    size: str = ""
    fields: tuple[str, ...] = ()
    definitions: str = ""
    parameter: str = ""
    statements: tuple[str, ...] = ()


def reference_code(task: Task) -> ReferenceCode:
    if not (count := len(task.reference)):
        return ReferenceCode()
    ranges = (", ".join(map(literal, each.range)) for each in task.reference.values())
    return ReferenceCode(
        note=_NOTE,
        size=f"#define ${{name}}_REFERENCE_SIZE {count}\n",
        fields=(f"float reference[{count}];", f"unsigned long is_set[{count}];"),
        definitions=_DEFINITIONS,
        parameter=",\n        const float *reference",
        statements=tuple(
            f"const float asked{i} = ${{name}}_keep(state, reference, {i}, {bounds});"
            for i, bounds in enumerate(ranges)
        ),
    )


def described(task: Task, name: str) -> str:
    """Return a reference's unit and range, and what holds until it is set."""
    each = task.reference[name]
    unset = f"the first reading of {each.tracks}" if each.tracks else "the safe command"
    unset = unset if each.initial is None else f"{each.initial:g}"
    span = f"from {each.range[0]:g} to {each.range[1]:g}"
    return f"{unit_of(signal_of(task, name))}, {span}. Until it is set: {unset}"
