"""Before a rig is driven, refuse a limit that may not mean what its writer meant."""

from rigloop_protocol.common.errors import InputError
from rigloop_protocol.task.bounds import Quantity, starts_of
from rigloop_protocol.task.dimensions import advice_on, ambiguities, conditions_of, measure_of
from rigloop_protocol.task.schema import Task


def check_limits(task: Task) -> None:
    """Refuse a bare number, in what starts or stops the drive, against a signal not read in SI."""
    found = [
        f"{place} sets {advice}."
        for place, text in conditions_of(task, "fails_when", "succeeds_when")
        for advice in ambiguities(task, text)
    ]
    found += [
        f"{place} sets {advice_on(f'{bound:.12g}', measure)}."
        for place, name, bound in starts_of(task)
        if bound and not isinstance(bound, Quantity)
        if (measure := measure_of(task, name)).converted
    ]
    if found:
        raise InputError(
            "on hardware, a limit needs a unit unless its signal is read in SI units. "
            + " ".join(dict.fromkeys(found))
            + " Change the task file, or use --set."
        )
