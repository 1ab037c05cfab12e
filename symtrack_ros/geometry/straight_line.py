"""Turns a function of components into one Python function of bare float arithmetic.

Running the function once on symbols records its operations. The result has no calls or tuples,
repeats nothing, and drops every term that a vehicle's zeros cancel. That makes a control step
several times faster without a second implementation of it.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from symtrack_ros.geometry.layout import flatten, unflatten
from symtrack_ros.geometry.scalar import Scalar

_DEEPEST = 40  # nested parentheses; Python's parser stops at 200
_CHOICE = "{} if {} else {}"
_ON_ARRAYS = {name: getattr(np, name) for name in ("sqrt", "sin", "cos", "tanh", "where")}
_ON_ARRAYS["atan2"] = np.arctan2


class _Tape:
    """The operations so far. It also serves as the symbols' array library."""

    def __init__(self) -> None:
        self.symbols: dict[tuple[Any, ...], _Symbol] = {}

    def record(self, template: str, *operands: Scalar) -> _Symbol:
        key = (template, *(x if isinstance(x, _Symbol) else float(x) for x in operands))
        if key not in self.symbols:
            self.symbols[key] = _Symbol(self, f"v{len(self.symbols)}", template, key[1:])
        return self.symbols[key]

    def sqrt(self, x: Scalar) -> _Symbol:
        return self.record("sqrt({})", x)

    def sin(self, x: Scalar) -> _Symbol:
        return self.record("sin({})", x)

    def cos(self, x: Scalar) -> _Symbol:
        return self.record("cos({})", x)

    def tanh(self, x: Scalar) -> _Symbol:
        return self.record("tanh({})", x)

    def arctan2(self, y: Scalar, x: Scalar) -> _Symbol:
        return self.record("atan2({}, {})", y, x)

    def where(self, condition: Scalar, chosen: Scalar, other: Scalar) -> _Symbol:
        return self.record(_CHOICE, chosen, condition, other)


def _operator(template: str) -> Callable[[_Symbol, Scalar], _Symbol]:
    return lambda self, other: self.tape.record(template, self, other)


class _Symbol:
    def __init__(self, tape: _Tape, name: str, template: str, operands: tuple[Scalar, ...]) -> None:
        self.tape, self.name, self.template, self.operands = tape, name, template, operands

    def __array_namespace__(self) -> _Tape:
        return self.tape

    def __bool__(self) -> bool:
        raise TypeError("a traced function cannot branch on a component; use select")

    def __add__(self, other: Scalar) -> Scalar:
        return self if other == 0 else self.tape.record("{} + {}", self, other)

    def __sub__(self, other: Scalar) -> Scalar:
        return self if other == 0 else self.tape.record("{} - {}", self, other)

    def __mul__(self, other: Scalar) -> Scalar:
        if other == 0:
            return 0.0
        return self if other == 1 else self.tape.record("{} * {}", self, other)

    def __neg__(self) -> _Symbol:
        return self.tape.record("-{}", self)

    def __abs__(self) -> _Symbol:
        return self.tape.record("abs({})", self)

    __radd__, __rmul__ = __add__, __mul__
    __rsub__ = _operator("{1} - {0}")
    __truediv__, __rtruediv__ = _operator("{} / {}"), _operator("{1} / {0}")
    __lt__, __gt__ = _operator("{} < {}"), _operator("{} > {}")


def straight_line(
    function: Callable[..., Any], *examples: Any, arrays: bool = False
) -> Callable[..., Any]:
    """`function` on flattened trees: one sequence of floats per argument and per result.

    The arguments are shaped like `examples`, and `function` must return a tuple of trees.
    With `arrays`, it takes NumPy arrays in place of floats. Only numbers and this file's templates
    enter the generated source.
    """
    tape = _Tape()
    arguments = [
        [_Symbol(tape, f"a{i}_{j}", "", ()) for j in range(len(flatten(example)))]
        for i, example in enumerate(examples)
    ]
    results = [flatten(tree) for tree in function(*map(unflatten, examples, arguments))]

    uses = Counter(flatten(results))
    for symbol in reversed(tape.symbols.values()):
        if uses[symbol]:
            uses.update(symbol.operands)
    text = {symbol: symbol.name for symbol in flatten(arguments)}

    def spell(values: Sequence[Scalar]) -> list[str]:
        return [text[x] if isinstance(x, _Symbol) else repr(float(x)) for x in values]

    lines = [f"{', '.join(spell(symbols))}, = a{i}" for i, symbols in enumerate(arguments)]
    for symbol in filter(uses.get, tape.symbols.values()):
        choice = arrays and symbol.template == _CHOICE
        expression = ("where({1}, {0}, {2})" if choice else symbol.template).format(
            *spell(symbol.operands)
        )
        if uses[symbol] == 1 and expression.count("(") < _DEEPEST:
            text[symbol] = f"({expression})"
        else:
            text[symbol] = symbol.name
            lines.append(f"{symbol.name} = {expression}")
    lines.append("return " + "".join(f"[{', '.join(spell(result))}], " for result in results))
    header = f"def traced({', '.join(f'a{i}' for i in range(len(examples)))}):"
    scope: dict[str, Any] = vars(math) | (_ON_ARRAYS if arrays else {})
    exec("\n    ".join([header, *lines]), scope)
    return scope["traced"]
