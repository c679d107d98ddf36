"""The values in a Python config, read from its syntax tree. None of it is run."""

import ast
from typing import Any

from fsdet.checkpoint.foreign.settings import MAX_CONFIG_BYTES, Computed
from fsdet.errors import UserError


def parse_python(text: bytes | str, origin: str) -> dict[str, Any]:
    """Names assigned literals, `dict(...)` or earlier names. Other expressions are `Computed`."""
    reader = _Reader(origin)
    try:
        reader.spend(len(text))
        for statement in ast.parse(text).body:
            reader.read(statement)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError) as error:
        raise UserError(f"{origin} is not a readable Python config ({error}).") from error
    return reader.names


class _Reader:
    def __init__(self, origin: str) -> None:
        self.origin = origin
        self.names: dict[str, Any] = {}
        self._size = 0

    def spend(self, characters: int) -> None:
        """Names that repeat names can double a value with every line."""
        self._size += characters
        if self._size > MAX_CONFIG_BYTES:
            raise UserError(f"{self.origin} expands to more than a config's limit of 1 MB.")

    def read(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                self.names[name] = self._value(value)
            case ast.Import() | ast.ImportFrom() | ast.Expr(value=ast.Constant()):
                pass
            case _:  # it could change any value
                raise UserError(
                    f"{self.origin} has code on line {statement.lineno}, and fsdet does not run "
                    "configs. Give the expanded copy that training saved."
                )

    def _value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=value):
                return value
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
                return -number
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return [self._value(item) for item in items]
            case ast.Name(id=name) if name in self.names:
                self.spend(len(repr(self.names[name])))
                return self.names[name]
            case ast.Dict(keys=keys, values=values):
                return self._mapping(node, [key and self._value(key) for key in keys], values)
            case ast.Call(func=ast.Name(id="dict"), args=[], keywords=pairs):
                return self._mapping(node, [p.arg for p in pairs], [p.value for p in pairs])
            case ast.BinOp(op=ast.Add(), left=left, right=right):
                one, other = self._value(left), self._value(right)
                if type(one) is type(other) and isinstance(one, str | list):
                    return one + other
        return Computed(node.lineno)

    def _mapping(self, node: ast.expr, keys: list[Any], values: list[ast.expr]) -> Any:
        """A key of None is a `**`."""
        result: dict[Any, Any] = {}
        for key, value in zip(keys, map(self._value, values), strict=True):
            if isinstance(key, Computed) or (key is None and not isinstance(value, dict)):
                return Computed(node.lineno)
            result |= value if key is None else {key: value}
        return result
