"""The whole header around a translated policy."""

import re
from pathlib import Path
from string import Template
from typing import NamedTuple

from rigloop_controller.decision import signals_needed, standalone
from rigloop_controller.export.caution import cautious
from rigloop_controller.export.helpers import HELPERS
from rigloop_controller.export.precision import ENOUGH, agreement_in_floats
from rigloop_controller.export.rearranged import rearranged
from rigloop_controller.export.references import described, reference_code
from rigloop_controller.export.syntax import (
    Expression,
    Real,
    braced,
    comment,
    folded,
    infix,
    labelled,
    literal,
    unit_of,
)
from rigloop_controller.export.translation import Translation
from rigloop_controller.policy import Policy
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.common.files import PathLike, replacing
from rigloop_protocol.task.schema import Task

_BANNER = "/* Written by `rigloop export`."
_HEADER = """\
$banner Export again, rather than edit it.
 *
 * A policy for $task. Call ${name}_reset at the start of an episode, and then
 * ${name}_act every $period s. If the reading is not finite, or the task has
 * failed, the command is the safe one: $safe.$notes
 *
$interface
 */
#ifndef RIGLOOP_POLICY_${name}_H
#define RIGLOOP_POLICY_${name}_H

#include <math.h>

#if defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__
#error "Bad readings would go unnoticed. Add -fno-finite-math-only after -ffast-math or -Ofast."
#endif
$needs
#define ${name}_READING_SIZE $reading_size
$reference_size#define ${name}_COMMAND_SIZE $command_size
#define ${name}_PERIOD $period_literal /* seconds */

typedef struct {
$fields
} ${name}_state;
$definitions
static inline void ${name}_reset(${name}_state *state) {
$reset
}

static inline void ${name}_act(${name}_state *state, $readings, float *command) {
$act
}

#endif
"""
_UNTESTED = """
 *
 * The policy is untested: it has no forecast, so nothing says that it does its task."""
_NEEDS_DOUBLES = """
/* Floats would change this policy's commands, and on some boards a double is only a float. */
typedef char ${name}_needs_doubles_of_64_bits[sizeof(double) >= 8 ? 1 : -1];
"""


class Export(NamedTuple):
    """What was written."""

    name: str
    """What the header's names begin with."""
    arithmetic: Real
    agreement_in_floats: float
    """The share of sampled states at which floats give Python's command, or an equal one."""


def export(policy: Policy, path: PathLike) -> Export:
    """Write a policy as a C header, which computes in doubles only if floats are too coarse."""
    policy.check_ready()
    if unseen := signals_needed(policy.task)[policy.task.reading_size :]:
        raise InputError(
            f'episode.fails_when uses "{unseen[0]}", which is not part of a reading, so the board '
            "would drive on past that limit. Move the signal from [extra] to [state], or write "
            "fails_when in terms of [state], and train again."
        )
    path = Path(path)
    name = re.sub(r"[-. ]", "_", path.stem)
    if path.suffix not in (".h", ".hpp") or not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
        raise InputError(
            f"{path} cannot name a C header and its functions. Give a name like balance.h, "
            "of letters, digits and _, with a letter first."
        )
    with replacing(path) as draft:
        agreement = agreement_in_floats(policy)
        real: Real = "float" if agreement >= ENOUGH else "double"
        draft.write_text(_header(policy, name, real), encoding="utf-8")
    return Export(name, real, agreement)


def _header(policy: Policy, name: str, real: Real) -> str:
    def filled(text: str) -> str:
        return Template(text).substitute(name=name, real=real)

    task = policy.task
    code = _translated(policy, name, real)
    references = reference_code(task)
    fields, reset = ["int started;", *references.fields], ["state->started = 0;"]
    if code.past:
        fields.append(f"{real} past[{len(code.past)}];")
        reset += [f"state->past[{i}] = {literal(x, real)};" for i, x in enumerate(code.past)]
    act = [*map(filled, references.statements), *code.statements]
    act += [f"(void)asked{i};" for i in range(len(task.reference))]  # A law may ignore one.
    for part, result in enumerate(code.results):
        text = result.text if real == "float" else f"(float)({result.text})"
        act.append(f"command[{part}] = {text};")
    definitions = [text for helper, text in HELPERS.items() if helper in code.helpers]
    for numbers, table in code.tables.items():
        items = braced(literal(number, real) for number in numbers)
        definitions += [
            "\n",
            folded(f"static const {real} {table}[] {name}_FLASH = {items};"),
            "\n",
        ]

    return Template(_HEADER).substitute(
        banner=_BANNER,
        name=name,
        task=comment(task.name),
        period=f"{task.period:g}",
        period_literal=literal(task.period),
        safe=task.action.safe,
        interface=_interface(task),
        needs=filled(_NEEDS_DOUBLES) * (real == "double"),
        reading_size=task.reading_size,
        command_size=len(task.action.names),
        fields=_block(fields),
        definitions=filled("".join([*definitions, references.definitions])),
        readings=f"const float *reading{references.parameter}",
        reference_size=filled(references.size),
        notes=filled(references.note) + _UNTESTED * (policy.report.forecast is None),
        reset=_block(reset),
        act=_block([*act, "state->started = 1;"]),
    )


def _translated(policy: Policy, name: str, real: Real) -> Translation:
    task, law, zeros = rearranged(policy)
    first, reading, decision, reference = standalone(task, law.control)
    decision = cautious(task, decision)
    signals = decision.signals
    given = {first: Expression("!state->started", flag=True)}
    sources = [f"reading[{i}]" for i in range(len(reading))]
    sources += [f"asked{i}" for i in range(len(reference))]
    for value, source, zero in zip([*reading, *reference], sources, zeros, strict=True):
        read = Expression("(double)" * (real == "double") + source)
        given[value] = infix(read, "-", Expression(literal(zero, real))) if zero else read
    names = {decision.reason: "why_safe"}
    # With a prefix, no signal can be a keyword or one of a board's many macros.
    names |= {signals[signal]: f"si_{signal}" for signal in task.observed if signal.isascii()}
    return Translation(decision.command, given, names, name, real)


def _interface(task: Task) -> str:
    """Return the lines of comment that say what each number in and out is."""
    reading = [(name, unit_of(signal)) for name, signal in task.state.items() if signal.measured]
    reference = [(name, described(task, name)) for name in task.reference]
    command = list(zip(task.action.names, task.action.units, strict=True))
    return "\n".join(
        f" *   {array}[{place}]  {labelled(name, unit)}"
        for array, parts in (("reading", reading), ("reference", reference), ("command", command))
        for place, (name, unit) in enumerate(parts)
    )


def _block(statements: list[str]) -> str:
    return "\n".join(folded(statement, indent=4) for statement in statements)
