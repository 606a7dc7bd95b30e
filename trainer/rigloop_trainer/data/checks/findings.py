"""What the data check can find, and the words for it."""

from enum import Enum
from typing import Any

UNITS = 'If the log is in degrees, millimetres or counts, give `unit` or `scale`: unit = "deg".'
_EXCITE = (
    "Log again with random commands, or with random ones mixed into the controller's: a third of "
    "the ticks is plenty."
)
_LATE = (
    "a row seems to hold the command that led to it. If so, set table.commands_late = true in "
    "the task."
)
_FEEDBACK = (
    'the command "{name}" follows from the state, as in the log of a controller, so its effect '
    f"cannot be told from the plant's own motion. {_EXCITE}"
)


class Refusal(Enum):
    """Why a log cannot give a sound policy."""

    FEW_USED = (
        "{source} gives only {used:,} transitions from {rows:,} rows. {count:,} are not used for "
        "this reason: {why}. {remedy}"
    )
    OUTSIDE_LIMITS = '"{name}" is mostly outside its limits, {limits}: {span}. ' + UNITS
    ANGLE_JUMPS = (
        'the angle "{name}" jumps by {degrees:.0f}° on a typical tick, so either the period is far '
        "too long or its unit is wrong. " + UNITS
    )
    FROZEN = (
        "the readings in {source} are frozen: on {share:.0%} of ticks none changes, even under the "
        "highest and lowest commands. Check the sensor and log again. If it updates less often "
        "than the period, lengthen the period."
    )
    CONSTANT_COMMAND = (
        "the command never varies: it is {command} throughout. Check action.column, or log again "
        "with random commands."
    )
    CONSTANT_PART = (
        'the command "{name}" never varies: it is {level:g} throughout, so nothing says what it '
        "does. Log again with it varied too, or take it out of action.column."
    )
    COLLINEAR = (
        'the command "{name}" moves only together with {others}, so their effects cannot be told '
        "apart. Log again with each varied by itself, or take it out of action.column."
    )
    OPPOSITE = (
        '{one} and {other} answer the command in opposite directions: "{name}" raises "{signal}" '
        "in the first, and lowers it in the second. Were the leads or a sensor swapped? Train on "
        "the logs that match the rig as it is now."
    )
    FEEDBACK = _FEEDBACK
    FEEDBACK_OR_LATE = f"{_FEEDBACK} Or, if no controller ran, {_LATE}"
    LATE = (
        f'each change answers the "{{name}}" of the row after it, so {_LATE} But a controller with '
        "a derivative term, on a plant with delay, can look the same: for its log, use --no-check."
    )
    RIPPLE = (
        'the command "{name}" partly follows from the state, and no signal shows a lasting answer '
        "to the rest of it, as in the log of a controller. " + _EXCITE
    )
    NO_EFFECT = (
        "the effect of the command ({names}) cannot be told from the plant's own motion: no signal "
        "shows a lasting answer to it. Check that action.column is the command applied from each "
        "row to the next, and that the state shows what it moves. " + _EXCITE
    )
    UNTRIED = (
        "the log never tries the command {commands}, so nothing says what it would do{ranges}. "
        "Log some ticks with it, or change action.values."
    )
    NONE_NEAR = (
        'the log never tries a "{name}" near {level:g}{ranges}. Give action.values in the unit '
        "and the range of the logged commands."
    )
    FLAT_REWARD = (
        "the reward is {reward:g} on all {count:,} transitions{ending}, so no command is better "
        "than another. Log some failures or successes, or write a reward that changes with the "
        'state, such as "-{name} ** 2".'
    )
    BEYOND_BASIS = (
        'most readings are beyond the reach of the basis. For "{name}" it reaches from {low:.3g} '
        "to {high:.3g} in SI units, and of the readings {span}. "
        f"{UNITS} If not, widen the basis, or remove [basis] to have one chosen."
    )


class Remark(Enum):
    """What the user should know, though training goes on."""

    LEFT_OUT = "{source}: {count:,} rows were left out for {why}."
    BARE_NUMBER = (
        "{place} has a bare number, which is read in SI units and not in those of its signal. "
        'Give it a unit, as in "12 deg".'
    )
    UNSURE_EFFECT = 'The log hardly shows what the command "{name}" does. Vary it more.'
    DELAY = (
        'The command "{name}" shows no effect until about {ticks} ticks on. For a delay, add it to '
        'the state, as in last = {{ past = "{name}" }}. For a slow plant, lengthen the period.'
    )
    SNAPPED = (
        'About {share:.0%} of the logged "{name}" lie between the task\'s values and stand for the '
        "nearest, {distance:.2g} away on average."
    )
    FAILING_PAYS = (
        "Every reward is below 0 and a failure ends them, so the policy may learn to fail. "
        'Add a constant to the reward, or a cost such as "- 100 * failed".'
    )
    COARSE_BASIS = (
        'The basis can hardly tell the readings of "{name}" apart: they span {width:.3g}, and it '
        "resolves {grain:.3g}. Make it finer there, or remove [basis] to have one chosen."
    )
    UNSEEN = "The basis does not use {names}, so the policy cannot act on it."


class Finding:
    """A cause, with the facts that its words name."""

    def __init__(self, cause: Refusal | Remark, **facts: Any) -> None:
        self.cause, self.facts, self.fatal = cause, facts, isinstance(cause, Refusal)
        self.words: str = cause.value.format(**facts)
