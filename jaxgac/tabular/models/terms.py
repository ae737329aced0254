"""Arithmetic on a panel's columns, as in `-0.001 * mileage ** 2` or `age >= 5`. It runs no code."""

import ast
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxgac.errors import InputError, check_name
from jaxgac.tables import canonical

_FUNCTIONS: dict[str, Any] = {"log": np.log, "exp": np.exp, "sqrt": np.sqrt, "abs": np.abs}
_OPERATORS: dict[type, Any] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}


def evaluate_term(term: str | float, states: Mapping[str, np.ndarray]) -> np.ndarray:
    """Returns the term's value in each state. A comparison counts as 1 or 0."""
    known = {canonical(name): values for name, values in states.items()}

    def value(node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=int(number) | float(number)):
                return np.float64(number)
            case ast.Name(id=name):
                check_name("state column", canonical(name), known)
                return known[canonical(name)].astype(float)
            case ast.UnaryOp(op=op, operand=operand) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](value(operand))
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](value(left), value(right)).astype(float)
            case ast.Call(ast.Name(id=name), [argument], []) if name in _FUNCTIONS:
                return _FUNCTIONS[name](value(argument))
        raise SyntaxError

    try:
        with np.errstate(all="ignore"):
            result = value(ast.parse(str(term).strip().replace("^", "**"), mode="eval").body)
    except InputError:
        raise
    except (SyntaxError, ValueError, RecursionError, OverflowError, MemoryError):
        raise InputError(
            f"Cannot read the term {term!r}. Use numbers, state columns, + - * / **, "
            f"single comparisons, and {', '.join(_FUNCTIONS)}."
        ) from None
    result = np.broadcast_to(result, next(iter(known.values())).shape)
    if not (finite := np.isfinite(result)).all():
        where = ", ".join(f"{name} = {values[finite.argmin()]:g}" for name, values in known.items())
        raise InputError(f"The term {term!r} is not a finite number at {where}.")
    return result
