"""From a graph of values to C statements."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import NamedTuple

from rigloop_controller.export.syntax import Binding, Expression, Real, braced, infix, literal
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.program.compiler import common_subexpressions, needed_by
from rigloop_protocol.program.graph import Memory, Op, Value

_LONGEST_INLINED = 70  # Characters. A longer expression gets a variable.
_SHORTEST_LOOP = 6  # Terms. From here on, a table and a loop take less flash than a formula.

_OPERATORS = {
    **{Op.ADD: "+", Op.SUBTRACT: "-", Op.MULTIPLY: "*", Op.DIVIDE: "/"},
    **{Op.LESS: "<", Op.LESS_EQUAL: "<=", Op.EQUAL: "=="},
}
_LOGIC = {Op.MULTIPLY: "&&", Op.MAXIMUM: "||"}
_EXTREMES = {Op.MINIMUM: "min", Op.MAXIMUM: "max"}
_SAME_NAME = "floor sqrt exp log sin cos tan asin acos atan atan2 tanh"
_FUNCTIONS = {Op.ABS: "fabs", Op.POWER: "pow"} | {Op[f.upper()]: f for f in _SAME_NAME.split()}


class _Sum(NamedTuple):
    """start + Σ weight · term: a whole chain of `SCALE_ADD`."""

    start: Value
    weights: tuple[float, ...]
    terms: tuple[Value, ...]


class Translation:
    """The C that computes some values, and what it needs around it.

    Attributes:
        statements: declarations, in order. They read and then write `state->past`.
        results: an expression for each value asked for, to be used after the statements.
        past: what `state->past` holds at first.
        tables: each table's numbers, with its name.
        helpers: the keys of `helpers.HELPERS` that are called.
    """

    def __init__(
        self,
        results: Sequence[Value],
        inputs: Mapping[Value, Expression],
        names: Mapping[Value, str],
        prefix: str,
        real: Real,
    ) -> None:
        self._prefix, self._real = prefix, real
        self.statements: list[str] = []
        self.tables: dict[tuple[float, ...], str] = {}
        self.helpers: set[str] = set()
        self._twin = common_subexpressions(needed_by(list(results)))
        self._names = {self._twin[v]: name for v, name in names.items() if v in self._twin}
        self._arrays: dict[tuple[Value, ...], str] = {}
        self._sums: dict[Value, _Sum] = {}
        self._spelled = dict(inputs)

        memories = [value for value in self._twin if isinstance(value, Memory)]
        self.past = [memory.number for memory in memories]
        for place, memory in enumerate(memories):
            # A copy, since the past is overwritten while one cell may still feed another.
            self._spelled[memory] = self._declare(Expression(f"state->past[{place}]"))
        uses = self._count_uses([*results, *(memory.next for memory in memories)])
        for value in self._twin:
            if uses[value] and (value not in self._spelled or value in self._names):
                spelled = self._spelled.get(value) or self._spell(value)
                long = uses[value] > 1 or len(spelled.text) > _LONGEST_INLINED
                if value.op is not Op.CONSTANT and (long or value in self._names):
                    spelled = self._declare(spelled, self._names.get(value))
                self._spelled[value] = spelled
        for place, memory in enumerate(memories):
            self.statements.append(f"state->past[{place}] = {self._number(memory.next).text};")
        self.results = [self._number(value) for value in results]

    def _count_uses(self, results: list[Value]) -> Counter[Value]:
        """Count how often each value would be spelled out, if none had a variable."""
        uses = Counter(self._twin[value] for value in results)
        arrays = set()
        for value in reversed(self._twin):
            if not uses[value]:
                continue
            operands = value.arguments
            if total := self._as_sum(value):
                self._sums[value] = total
                operands = (total.start, *(() if total.terms in arrays else total.terms))
                if _loops(value, total):
                    arrays.add(total.terms)
            uses.update(self._twin[operand] for operand in operands)
        return uses

    def _as_sum(self, value: Value) -> _Sum | None:
        """Return the sum that a value is, or that it tests as `maths.all_finite` does."""
        tests = value.op is Op.EQUAL and value.arguments[1].is_constant(0)
        link = self._twin[value.arguments[0]] if tests else value
        chain: list[tuple[float, Value]] = []
        while link.op is Op.SCALE_ADD and not (chain and link in self._names):
            chain.append((link.number, self._twin[link.arguments[0]]))
            link = self._twin[link.arguments[1]]
        if not chain:
            return None
        total = _Sum(link, *zip(*reversed(chain), strict=True))
        return None if tests and (any(total.weights) or not link.is_constant(0)) else total

    def _spell(self, value: Value) -> Expression:
        op, real = value.op, self._real
        if op is Op.CONSTANT:
            return Expression(literal(value.number, real))
        if value in self._sums:
            return self._spell_sum(value, self._sums[value])
        given = [self._spelled[self._twin[argument]] for argument in value.arguments]
        numbers = [argument.as_real(real) for argument in given]
        if op in _LOGIC and all(argument.flag for argument in given):
            return infix(given[0], _LOGIC[op], given[1])
        if op is Op.EQUAL and given[0].flag and value.arguments[1].is_constant(0):
            return Expression(f"!{given[0].above(Binding.PRODUCT)}", flag=True)
        positive = op is Op.LESS and value.arguments[0].is_constant(0)
        if given[-1].flag and (positive or op is Op.ABS):  # Conditions are traced as 0 < |x|.
            return given[-1]
        if op in _OPERATORS:
            return infix(numbers[0], _OPERATORS[op], numbers[1])
        if op is Op.WHERE:
            parts = (part.above(Binding.CHOICE) for part in (given[0].as_flag(), *numbers[1:]))
            return Expression("{} ? {} : {}".format(*parts), Binding.CHOICE)
        texts = [number.text for number in numbers]
        if op is Op.LOOKUP:
            return self._call("lookup", self._table(value.table), len(value.table), *texts)
        if op in _EXTREMES:
            return self._call(_EXTREMES[op], *texts)
        if op in _FUNCTIONS:
            return Expression(f"{_FUNCTIONS[op]}{'f' * (real == 'float')}({', '.join(texts)})")
        raise InputError(f"the policy uses {op.name}, which C export lacks. Choose another basis.")

    def _spell_sum(self, value: Value, total: _Sum) -> Expression:
        start, terms = self._number(total.start), [self._number(term) for term in total.terms]
        if value.op is Op.EQUAL:
            pairs = zip(total.terms, terms, strict=True)
            tests = [f"isfinite({c.text})" for term, c in pairs if not term.is_constant(0)]
            return Expression(" && ".join(tests) or "1", Binding.LOGIC, flag=True)
        if _loops(value, total):
            if total.terms not in self._arrays:
                array = self._arrays[total.terms] = f"terms{len(self._arrays)}"
                items = braced(term.text for term in terms)
                self.statements.append(f"const {self._real} {array}[] = {items};")
            table, array = self._table(total.weights), self._arrays[total.terms]
            return self._call("dot", start.text, table, array, len(terms))
        parts = [
            infix(Expression(literal(weight, self._real)), "*", term)
            for weight, term in zip(total.weights, terms, strict=True)
        ]
        parts = parts if total.start.is_constant(0) else [start, *parts]
        return reduce(lambda left, right: infix(left, "+", right), parts)

    def _number(self, value: Value) -> Expression:
        return self._spelled[self._twin[value]].as_real(self._real)

    def _declare(self, spelled: Expression, name: str | None = None) -> Expression:
        name = name or f"v{len(self.statements)}"
        kind = "int" if spelled.flag else self._real
        self.statements.append(f"const {kind} {name} = {spelled.text};")
        return Expression(name, flag=spelled.flag)

    def _table(self, numbers: Sequence[float]) -> str:
        self.helpers.add("read")
        return self.tables.setdefault(tuple(numbers), f"{self._prefix}_table{len(self.tables)}")

    def _call(self, helper: str, *arguments: object) -> Expression:
        self.helpers.add(helper)
        return Expression(f"{self._prefix}_{helper}({', '.join(map(str, arguments))})")


def _loops(value: Value, total: _Sum) -> bool:
    return value.op is Op.SCALE_ADD and len(total.terms) >= _SHORTEST_LOOP
