"""Lines that pack their values otherwise than one to a cell, rewritten as plain rows."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import chain

from msgspec.structs import replace

from rigloop_protocol.common.errors import InputError
from rigloop_protocol.task.schema import TableOptions
from rigloop_protocol.task.units import is_unit
from rigloop_trainer.data.readers.text.layout import (
    SEPARATORS,
    Layout,
    cells_of,
    is_value,
    layout_of,
)
from rigloop_trainer.data.tables.table import check_width, heading_of

# What may stand around a row, and what is kept of it.
_WRAPPINGS = {
    r"\x1b\[[\d;]*m": "",  # A terminal's colours.
    # A logger's prefix, as `[INFO] [1700000000.5] [node]: `. Before named values, its time is kept.
    r"^[^\d:=\n]{0,20}[(\[] *([\d.:]+)(,\d+)?[)\]][^:=\n]{1,80}: (?=\w+ *[:=])": r"\1 ",
    r"^\[?(\d{4}-\d\d-\d\d[ T][\d:]{8})[.,](\d+)\]?(?= [^\t,;|\n]*\w *[:=])": r"\1.\2",
    r"^>([^:\n]{1,40}):([\d.]+):([-+.\w]+)$": r"\2 \1:\3",  # Teleplot's `>name:time:value`.
    # A terminal's own stamp.
    r"^\d\d:\d\d:\d\d\.\d{3} -?> ?|^\[[-\d ]*\d:\d\d:\d\d\.\d{3}\] (?!\w+ *[:=])": "",
    r"^(?:[(\[]|/\*)([-+ .\d]+,[-+ .,\w]+)(?:[)\]]|\*/)$": r"\1",  # A printed tuple's brackets.
}
_N = r"[-+]?[\d.]+(?:e[-+]?\d+)?"
_PLAIN_NUMBER = re.compile(r"(?<![\w.])(-?\d{1,12}(?:\.\d{1,20})?(?:e[-+]\d\d)?)")
_SEVERAL = re.compile(rf"(\w{{1,40}}) *[:=] *[(\[]?((?:{_N}(?:, *| +))+{_N})[)\]]?(?![\w.:])")
_PAIR = re.compile(
    r"(?<![\w.])([^\W\d][^\t,;|:=]{0,40}?) *[:=][ \t]*"
    r"((?:[^\s,;|=]{0,40}(?:,\d+)?[^\s,;|:=])?)(?![^\s,;|])"
)
_NUMERAL = re.compile(r"^([-+]?[\d.,]+([eE][-+]?\d+)? *|.*)")
_UNQUOTED = str.maketrans("", "", "\"'{}")
_AROUND = " \t,;|>[]\0"
# In round brackets, one number is an accountant's negative, and no list.
_LIST = re.compile(
    r'(?<![^\n\t,;|])"?(?:(?:array\(|tensor\()?\[|\((?=[^)]{0,40},[ )]))'
    r'((?=\s*[-+]?(?:\d|nan|inf))[-+\d\s.,eEnaif]+)[\])](?:[\w ,=.]{0,30}\))?"?'
)


def unpacked_layout(name: str, lines: Sequence[str], options: TableOptions) -> Layout:
    """Return the layout of a file's lines as plain rows, with the way to make them so."""
    rewrites: list[Callable[[str], str]] = []
    for pattern, kept in _WRAPPINGS.items():
        unwrap = partial(re.compile(pattern, re.MULTILINE).sub, kept)
        if (bare := list(map(unwrap, lines))) != lines:
            lines, rewrites = bare, [*rewrites, unwrap]
    lines = _rejoined(lines)
    rows = [] if options.separator else lines[options.header_line or 0 :]
    named = NamedValues(name, rows, options.decimal)
    if named.units:
        layout = layout_of(name, list(map(named.plain, lines)), replace(options, separator="\t"))
        headings = list(map(heading_of, named.units, named.units.values()))[: len(layout.kinds)]
        return layout._replace(
            headings=headings, why_no_header="", rewrites=[*rewrites, named.plain]
        )

    # Until the header is found, a list counts as one number.
    layout = layout_of(name, [_with_lists(line, lambda _: "0") for line in lines], options)
    tallies = _with_lists(lines[layout.lines_above], lambda numbers: "\1" * len(numbers))
    sizes = dict(enumerate(cell.count("\1") for cell in cells_of(tallies, layout.separator)))
    if not any(sizes.values()):
        return layout._replace(rewrites=rewrites)
    check_width(name, sum(sizes.values()))
    columns = [
        (heading_of(f"{head.name}_{n}", head.unit) if n and head.text else head, layout.kinds[i])
        for i, head in enumerate(layout.headings)
        for n in range(1, sizes.get(i, 0) + 1) or [0]
    ]
    return layout._replace(
        cells=layout.cells + len(columns) - len(layout.headings),
        headings=[heading for heading, _ in columns],
        kinds=[kind for _, kind in columns],
        days={},
        rewrites=[*rewrites, partial(_with_lists, spell=layout.separator.join)],
    )


def _rejoined(lines: Sequence[str]) -> list[str]:
    """Return the lines, with a quoted cell that spans several moved up to the first of them."""
    joined = list(lines)
    for first, line in enumerate(joined):
        if line.count('"') % 2 and re.search(f'(^|[{SEPARATORS}])"[^"]*$', line):
            last = next((n for n in range(first + 1, len(lines)) if lines[n].count('"') % 2), first)
            joined[first : last + 1] = [" ".join(lines[first : last + 1])] + [""] * (last - first)
    return joined


class NamedValues:
    """Rows such as `speed:1.5, volts: 3V, gyro: 1, 2`. Names may come in any order, or be left out.

    Attributes:
        units: by name, what follows its numbers. What stands before the first name has the name "".
    """

    def __init__(self, name: str, lines: Sequence[str], decimal: str | None) -> None:
        several = [found for line in lines for found in _SEVERAL.finditer(line)]
        two = 2 * len(several) > len(lines) and all(
            re.fullmatch(r"-?\d+,\d+", f[2]) for f in several
        )
        self._lists = decimal == "." if decimal or two else True
        given = [_pairs(line, self._lists) for line in lines if re.search(r"\d", line)]
        counts = Counter(key for pairs in given for key in dict(pairs))
        rows = [pairs for pairs in given if pairs and all(counts[key] > 1 for key, _ in pairs)]
        self.units: dict[str, str] = {}
        if 2 * len(rows) <= len(given):
            return
        if max(sum(bool(key) for key, _ in pairs) for pairs in rows) == 1:
            if not counts[""]:
                raise InputError(
                    f"{name} has one named value on each line, so nothing shows which belong to "
                    'one tick. Print them on one line, as in "speed:1.5,volts:3".'
                )
            # After a time, they are joined by it. After a row of numbers, each is a note.
            if not all(is_value(dict(pairs).get("", "0")) for pairs in rows):
                return
        if two and not decimal and ";" not in several[0].string:
            raise InputError(
                f'in {name}, "{several[0][0]}" may be one number or two. Set table.decimal = "," '
                'if it is one, or "." if it is two.'
            )
        suffixes = Counter((key, _NUMERAL.sub("", value)) for row in rows for key, value in row)
        self.units = {key: "" for key, _ in suffixes}
        for (key, suffix), _ in reversed(suffixes.most_common()):
            self.units[key] = suffix if re.fullmatch(r"[^\d:-]+\d?", suffix) else ""

    def plain(self, text: str) -> str:
        """Return the lines with tabs between their values. Any that is no row stays as it is."""
        template, rows = cache(self._template), []
        for line in text.split("\n"):
            parts = _PLAIN_NUMBER.split(line)
            form = template(*parts[::2])
            rows.append(form.format(*parts[1::2]) if form else self._row(line))
        return "\n".join(rows)

    def _template(self, *between: str) -> str:
        """Return the row of any line with these texts between its numbers, if each is a cell.

        Most lines differ only in their numbers, and taking one apart costs ten times as much.
        """
        numbers = list(map(str, range(len(between) - 1)))
        line = "".join(chain(*zip(between, [*numbers, ""], strict=True)))
        cells = self._row(line).split("\t")
        whole = sorted(filter(None, cells)) == sorted(numbers)
        return "\t".join(cell and f"{{{cell}}}" for cell in cells) if whole else ""

    def _known(self, key: str) -> str:
        alike = (known for known in self.units if known.lower() == key.lower())
        return key if key in self.units else next(alike, key)

    def _row(self, line: str) -> str:
        pairs = [(self._known(key), value) for key, value in _pairs(line, self._lists)]
        pairs = [(key, value) for key, value in pairs if key in self.units]
        if not any(key for key, _ in pairs):
            return line
        values = dict(pairs)
        cells = [values.get(key, "").removesuffix(unit) for key, unit in self.units.items()]
        # Where two lines ran together, a name comes twice, and the row gets too many cells.
        return "\t".join(cells + ["again"] * (len(pairs) - len(values)))


def _numbered(several: re.Match[str]) -> str:
    values = enumerate(several[2].replace(",", " ").split(), start=1)
    return "\t".join(f"{several[1]}_{n}:{value}" for n, value in values)


def _pairs(line: str, lists: bool) -> list[tuple[str, str]]:
    line = _SEVERAL.sub(_numbered, line) if lists else line
    lead, *parts = _PAIR.split(line.translate(_UNQUOTED))
    if not parts or re.search("[\t,;|]", lead := lead.strip(_AROUND)):
        return []
    pairs = [("", lead)] if lead else []
    for key, value, after in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        unit, _, rest = key.partition(" ")
        if pairs and rest and is_unit(unit) and pairs[-1][1][-1:].isdigit():  # `5 rpm volts: 3`
            key, pairs[-1] = rest.strip(), (pairs[-1][0], pairs[-1][1] + unit)
        # A word in a cell of its own is a remark. Anything else stays, to be refused.
        pairs.append((key, value + re.sub(r"[\t,;|]\D{0,200}$", "", after).rstrip(_AROUND)))
    return pairs


def _with_lists(text: str, spell: Callable[[list[str]], str]) -> str:
    """Return the text with each cell such as `[0.1, 0.2]` replaced by a spelling of its numbers."""
    return _LIST.sub(lambda found: spell(found[1].replace(",", " ").split()), text)
