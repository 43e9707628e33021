"""Rewrites the reference in docs/python.md from the docstrings:  python workflows/python_docs.py"""

import ast
import inspect
import re
from collections.abc import Callable
from dataclasses import is_dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any, get_args

import hedgemap

PAGE = Path(__file__).parents[1] / "docs/python.md"
START = "## Inputs and options"
INPUTS = (hedgemap.Survey, hedgemap.Masks, hedgemap.Options, hedgemap.Labels, hedgemap.Training)


def reference() -> str:
    functions = [getattr(hedgemap, name) for name in hedgemap.__all__ if name.islower()]
    return "\n\n".join([START, *map(_input, INPUTS), "## Functions", *map(_function, functions)]) + "\n"


def _input(kind: type) -> str:
    parts = _parts(kind)
    return f"### `{kind.__name__}`\n\n{parts['']}\n\n{_table('field', parts['Attributes'])}"


def _function(function: Callable[..., Any]) -> str:
    parts, signature = _parts(function), inspect.signature(function)
    bare = [one.replace(annotation=one.empty) for one in signature.parameters.values()]
    call = f"{function.__name__}{inspect.Signature(bare)}"
    result = f"**Returns:** {' '.join(parts['Returns'].split())}"
    kinds = [
        kind for kind in (signature.return_annotation, *get_args(signature.return_annotation)) if is_dataclass(kind)
    ]
    return "\n\n".join(
        [
            f"### `{function.__name__}`",
            f"`{call}`",
            parts[""],
            _table("argument", parts["Args"]),
            result,
            *map(_fields, kinds),
            f"```pycon\n{parts['Example']}\n```",
        ]
    )


def _parts(documented: Any) -> dict[str, str]:
    """A docstring's sections by their titles. The opening has none."""
    opening, *rest = re.split(r"^(\w+):\n", inspect.getdoc(documented), flags=re.M)
    sections = {title: inspect.cleandoc("\n" + text) for title, text in zip(rest[::2], rest[1::2], strict=True)}
    return {"": opening.strip()} | sections


def _table(heading: str, entries: str) -> str:
    rows = [" ".join(entry.split()).replace("|", r"\|").split(": ", 1) for entry in re.split(r"\n(?=\w)", entries)]
    return f"| {heading} | is |\n|---|---|\n" + "\n".join(f"| `{name}` | {meaning} |" for name, meaning in rows)


def _fields(kind: Any) -> str:
    """A result's fields, with the docstring under each. Python does not keep those, so the source is read."""
    body = ast.parse(inspect.getsource(kind)).body[0].body
    plain, explained = [], []
    for statement, following in zip_longest(body, body[1:]):
        if not isinstance(statement, ast.AnnAssign):
            continue
        if isinstance(following, ast.Expr):
            explained.append(f"- `{statement.target.id}`: {' '.join(following.value.value.split())}")
        else:
            plain.append(f"`{statement.target.id}`")
    others = f"- {'also ' * bool(explained)}{', '.join(plain)}"
    return "\n".join([*explained, others] if plain else explained)


if __name__ == "__main__":
    introduction = PAGE.read_text(encoding="utf-8").partition(START)[0]
    PAGE.write_text(introduction + reference(), encoding="utf-8")
