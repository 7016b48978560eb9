"""The `${{ }}` of GitHub Actions, as far as one row of a matrix on Linux decides them."""

import ast
import re
from typing import Any

#: Stands for a value that is not known, and like a shell's variable keeps its word from being used.
UNKNOWN = "$UNKNOWN"
_EXPRESSION = re.compile(r"\$\{\{(.*?)\}\}", re.DOTALL)
_TOKEN = re.compile(r"'(?:[^']|'')*'|[\w.*-]+|&&|\|\||[!=<>]=|\S")
_OPERATORS = {"&&": "and", "||": "or", "!": "not", "true": "True", "false": "False"}
_FUNCTIONS = {"contains": str.__contains__, "startswith": str.startswith, "endswith": str.endswith}


class _Undecided(Exception):
    pass


def expanded(text: str, contexts: dict[str, Any]) -> str:
    def replace(found: re.Match[str]) -> str:
        try:
            return _text(_evaluated(found[1], contexts))
        except _Undecided:
            return UNKNOWN

    return _EXPRESSION.sub(replace, text)


def holds(condition: str, contexts: dict[str, Any]) -> bool:
    """One that cannot be decided is taken to hold."""
    try:
        return bool(_evaluated(_EXPRESSION.sub(r"\1", condition), contexts))
    except _Undecided:
        return True


def _evaluated(expression: str, contexts: dict[str, Any]) -> Any:
    """It is put in Python's words for Python's parser, and never run."""
    words = [_in_python(token, contexts) for token in _TOKEN.findall(expression)]
    try:
        return _value(ast.parse(" ".join(words), mode="eval").body)
    except (SyntaxError, ValueError, RecursionError):
        raise _Undecided from None


def _in_python(token: str, contexts: dict[str, Any]) -> str:
    if token.startswith("'"):
        return repr(token[1:-1].replace("''", "'"))
    if token[0].isdigit():
        return repr(token)
    context, *keys = token.split(".")
    if context not in contexts:
        return _OPERATORS.get(token, token)
    value = contexts[context]
    for key in keys:
        value = value.get(key, "") if isinstance(value, dict) else ""
    return repr(value != "false" and value) if isinstance(value, str) else "unknown"


def _value(node: ast.expr) -> Any:
    match node:
        case ast.Constant(value):
            return value
        case ast.UnaryOp(ast.Not(), operand):
            return not _value(operand)
        case ast.BoolOp(operator, operands):
            for operand in operands:
                if bool(value := _value(operand)) == isinstance(operator, ast.Or):
                    break
            return value
        case ast.Compare(left, [ast.Eq() | ast.NotEq() as comparison], [right]):
            return (_text(_value(left)).lower() == _text(_value(right)).lower()) == isinstance(comparison, ast.Eq)
        case ast.Call(ast.Name(name), [whole, part]) if name.lower() in _FUNCTIONS:
            return _FUNCTIONS[name.lower()](_text(_value(whole)).lower(), _text(_value(part)).lower())
    raise _Undecided


def _text(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
