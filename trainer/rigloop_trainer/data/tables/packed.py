"""Lines that pack their values otherwise than one to a cell, rewritten as plain rows."""

import re
from collections import Counter
from collections.abc import Callable, Sequence

from rigloop_protocol.common.errors import InputError
from rigloop_protocol.task.units import is_unit
from rigloop_trainer.data.tables.table import Heading, Kind, heading_of

_PAIR = re.compile(
    r"(?<![\w.])([^\W\d][^\t,;|:=]{0,40}?) *[:=][ \t]*"
    r"((?:[^\s,;|=]{0,40}(?:,\d+)?[^\s,;|:=])?)(?![^\s,;|])"
)
_NUMERAL = re.compile(r"^([-+]?[\d.,]+([eE][-+]?\d+)? *|.*)")
_UNQUOTED = str.maketrans("", "", "\"'{}")
_AROUND = " \t,;|>[]\0"
# In round brackets, one number is an accountant's negative, and no list.
_LIST = re.compile(
    r'(?<![^\n\t,;|])"?(?:(?:array\(|tensor\()?\[|\((?=[^)]*,[ )]))'
    r'((?=\s*[-+]?(?:\d|nan|inf))[-+\d\s.,eEnaif]+)[\])](?:[\w ,=.]{0,30}\))?"?'
)


class NamedValues:
    """Rows such as `speed:1.5, volts: 3V`. Names may come in any order, or be left out.

    Attributes:
        units: by name, what follows its numbers. What stands before the first name has the name "".
    """

    def __init__(self, name: str, lines: Sequence[str]) -> None:
        given = [_pairs(line) for line in lines if re.search(r"\d", line)]
        counts = Counter(key for pairs in given for key in dict(pairs))
        rows = [pairs for pairs in given if pairs and all(counts[key] > 1 for key, _ in pairs)]
        self.units: dict[str, str] = {}
        if 2 * len(rows) <= len(given):
            return
        if max(sum(bool(key) for key, _ in pairs) for pairs in rows) == 1:
            if not any("" in dict(pairs) for pairs in rows):
                raise InputError(
                    f"{name} has one named value on each line, so nothing shows which belong to "
                    'one tick. Print them on one line, as in "speed:1.5,volts:3".'
                )
            return
        suffixes = Counter((key, _NUMERAL.sub("", value)) for row in rows for key, value in row)
        self.units = {key: "" for key, _ in suffixes}
        for (key, suffix), _ in reversed(suffixes.most_common()):
            self.units[key] = suffix if re.fullmatch(r"[^\d:-]+\d?", suffix) else ""

    def plain(self, text: str) -> str:
        """Return the lines with tabs between their values. Any that is no row stays as it is."""
        return "\n".join(map(self._row, text.split("\n")))

    def _row(self, line: str) -> str:
        pairs = [(key, value) for key, value in _pairs(line) if key in self.units]
        if not any(key for key, _ in pairs):
            return line
        values = dict(pairs)
        cells = [values.get(key, "").removesuffix(unit) for key, unit in self.units.items()]
        # Where two lines ran together, a name comes twice, and the row gets too many cells.
        return "\t".join(cells + ["again"] * (len(pairs) - len(values)))


def _pairs(line: str) -> list[tuple[str, str]]:
    lead, *parts = _PAIR.split(line.translate(_UNQUOTED))
    if not parts or re.search("[\t,;|]", lead := lead.strip(_AROUND)):
        return []
    pairs = [("", lead)] if lead else []
    for key, value, after in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        unit, _, rest = key.partition(" ")
        if pairs and rest and is_unit(unit) and pairs[-1][1][-1:].isdigit():  # `5 rpm volts: 3`
            key, pairs[-1] = rest.strip(), (pairs[-1][0], pairs[-1][1] + unit)
        pairs.append((key, value + after.rstrip(_AROUND)))
    return pairs


def with_lists(text: str, spell: Callable[[list[str]], str]) -> str:
    """Return the text with each cell such as `[0.1, 0.2]` replaced by a spelling of its numbers."""
    return _LIST.sub(lambda found: spell(found[1].replace(",", " ").split()), text)


def spread(
    headings: list[Heading], kinds: list[Kind], sizes: list[int]
) -> tuple[list[Heading], list[Kind]]:
    """Return a heading and a kind for each number of the lists. Any other cell has the size 0."""
    columns = [
        (heading_of(f"{head.name}_{n + 1}", head.unit) if size and head.text else head, kind)
        for head, kind, size in zip(headings, kinds, sizes + [0] * len(kinds), strict=False)
        for n in range(size or 1)
    ]
    return [heading for heading, _ in columns], [kind for _, kind in columns]
