"""The two ways in which rigloop stops early, and the wording that its errors share."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A file or an option is wrong. Commands exit with status 2."""


class RunError(RuntimeError):
    """The input was sound, but the job failed. Commands exit with status 1."""


def choices(wrong: str, valid: Iterable[str], introduction: str = "The choices are") -> str:
    """Return a sentence that lists the valid names, then points to the one nearest `wrong`."""
    names = list(valid)
    nearest = get_close_matches(wrong.lower(), names, n=1)
    hint = f' Did you mean "{nearest[0]}"?' if nearest else ""
    return f"{introduction}: {', '.join(names) or 'none'}.{hint}"
