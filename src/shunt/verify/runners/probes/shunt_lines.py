"""Has each changed statement tick a byte when it runs.

Tracing would slow all code down and displace a coverage tool or a debugger. Lines keep their numbers.
"""

# ruff: noqa: PTH118, PTH120, PTH119, PTH123 (every Python process would pay for importing pathlib)
from __future__ import annotations

import builtins
import marshal
import mmap
import os
import sys
from os.path import basename, realpath

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Ticks(mmap.mmap):
    def __reduce__(self) -> str:
        """It lies among the builtins, which dill and deepcopy can reach from any function."""
        return "RAN"


FOLDER = os.path.join(os.path.dirname(os.path.dirname(__file__)), "coverage")
with open(os.path.join(FOLDER, "statements"), "rb") as _request:
    FILES = marshal.load(_request)
with open(os.path.join(FOLDER, "ran"), "r+b") as _ran:
    RAN = Ticks(_ran.fileno(), 0)
NAMES = set(map(basename, FILES))
MARKED: list[Any] = []


def wanted(path: str) -> Any:
    return FILES.get(realpath(path)) if path.endswith(".py") and basename(path) in NAMES else None


def marked(source: bytes, path: str) -> Any:
    import ast

    first, starts = wanted(path)
    bytes_by_start = {start: byte for byte, start in enumerate(starts, first + 1)}
    tree: Any = compile(source, path, "exec", ast.PyCF_ONLY_AST, dont_inherit=True)
    nodes = [tree]
    for node in nodes:  # Not ast.walk, which would visit every expression too.
        for field in ("body", "orelse", "finalbody", "handlers", "cases"):
            nodes += (block := getattr(node, field, []))
            if field not in ("handlers", "cases"):
                block[:] = [each for statement in block for each in (*tick(statement, bytes_by_start), statement)]
    MARKED.append(compile(tree, path, "exec", dont_inherit=True))
    return MARKED[-1]


def tick(statement: Any, bytes_by_start: dict[Any, int]) -> list[Any]:
    import ast

    byte = bytes_by_start.get((statement.lineno, statement.col_offset))
    if not byte:
        return []
    assignment = ast.parse(f"__shunt_ran__[{byte}] = 1").body[0]
    for node in ast.walk(assignment):
        vars(node).update(lineno=statement.lineno, end_lineno=statement.lineno)
    return [assignment]


def notice_unmarked(event: str, arguments: Any) -> None:
    """A script, or a module from another loader, runs without ticks."""
    if event == "exec" and (file := wanted(getattr(arguments[0], "co_filename", ""))) and arguments[0] not in MARKED:
        RAN[file[0]] = 1


vars(builtins)["__shunt_ran__"] = RAN
sys.addaudithook(notice_unmarked)
RAN[0] = 1
