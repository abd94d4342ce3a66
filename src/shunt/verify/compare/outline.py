"""The tests in a file, and what a change did to them."""

from __future__ import annotations

import re
from collections import defaultdict
from functools import cached_property
from typing import TYPE_CHECKING

from shunt.verify.compare.assertions import CALLS, Body, body_of
from shunt.verify.compare.syntax import field, parse, source, walk

if TYPE_CHECKING:
    from tree_sitter import Node

_DEFINITIONS = {"function_definition", "function_declaration", "function_item", "method_declaration", "method"}
_FUNCTIONS = {"arrow_function", "function_expression", "anonymous_function"}


class EditedFile:
    """Two versions of a file of tests. Where its language has no grammar, nothing is known of any test in it."""

    def __init__(self, path: str, old: str, new: str) -> None:
        self._roots = parse(path, old), parse(path, new)
        self._old, self._new = map(_definitions, self._roots)

    def names(self) -> set[str]:
        return self._old.keys() | self._new.keys()

    def bodies(self, name: str) -> tuple[Body, Body] | None:
        """None unless each version defines the name once, with no syntax error. Both are empty if it is unedited."""
        name = self._own_title(name)
        old, new = self._old.get(name, []), self._new.get(name, [])
        if not len(old) == len(new) == 1 or old[0].has_error or new[0].has_error:
            return None
        if old[0].text == new[0].text:
            return body_of([]), body_of([])
        return body_of([_body(old[0])]), body_of([_body(new[0])])

    @cached_property
    def whole(self) -> tuple[Body, Body]:
        """Of the file's top-level statements that differ."""
        old, new = ({node.text: node for node in root.named_children} if root else {} for root in self._roots)
        return body_of(n for t, n in old.items() if t not in new), body_of(n for t, n in new.items() if t not in old)

    def may_add_a_check(self) -> bool:
        if not self._roots[1] or any(len(nodes) > len(self._old.get(name, ())) for name, nodes in self._new.items()):
            return True
        return bool(self.whole[1].assertions - self.whole[0].assertions)

    def gained_an_exact_check(self, name: str) -> bool:
        """A test whose title is computed cannot be found, so then it is any that the file gained."""
        name = self._own_title(name)
        old, new = (body_of(map(_body, side.get(name, ()))) for side in (self._old, self._new))
        old, new = (old, new) if name in self._new else self.whole
        return any(one.pins_a_value for one in new.assertions - old.assertions)

    def only_gains_tests(self) -> bool:
        """Running it then also runs the old tests as they were. A new test with an old one's name could replace it."""
        old, new = self._roots
        if not (old and new) or new.has_error:
            return False
        added = {
            _statement(node)
            for name in self._new.keys() - self._old
            for node in self._new[name]
            if _is_test(name, node)
        }
        return _skeleton(old, set()) == _skeleton(new, {part for node in added for part in _with_comments(node)})

    def _own_title(self, name: str) -> str:
        """Mocha, RSpec and minitest put the names of a test's groups before its own."""
        endings = (name[start.end() :] for start in re.finditer("^|[ #]", name))
        return next((title for title in endings if title in self._old or title in self._new), name)


def _definitions(root: Node | None) -> dict[str, list[Node]]:
    """Functions by name, and calls such as `it("adds", ...)` by title."""
    found = defaultdict(list)
    for node in walk(root) if root else ():
        if node.type in _DEFINITIONS and field(node, "name"):
            found[source(field(node, "name"))].append(node)
        elif node.type in CALLS and (arguments := field(node, "arguments")) and _body(node) != node:
            title = source(arguments.named_child(0) if arguments.named_child_count else None)
            if title.startswith(("'", '"', "`")):
                found[title[1:-1]].append(node)
    return dict(found)


def _body(definition: Node) -> Node:
    """The definition itself if it has none."""
    arguments = field(definition, "arguments")
    given = (node for argument in (arguments.named_children if arguments else ()) for node in _unwrapped(argument))
    owner = next((node for node in given if node.type in _FUNCTIONS), definition)
    return field(owner, "body", "block") or definition


def _unwrapped(argument: Node) -> list[Node]:
    return argument.named_children if argument.type == "argument" else [argument]


def _is_test(name: str, definition: Node) -> bool:
    if definition.type in CALLS:
        return source(field(definition, "function")) in ("it", "test")
    if definition.type == "function_declaration":
        return name.startswith("Test") and name != "TestMain"
    statement = _statement(definition)
    decorators = source(statement).removesuffix(source(definition))
    return definition.type == "function_definition" and name.startswith("test") and "fixture" not in decorators


def _statement(definition: Node) -> Node:
    parent = definition.parent
    return parent if parent and parent.type in ("decorated_definition", "expression_statement") else definition


def _with_comments(statement: Node) -> list[Node]:
    parts = [statement]
    while (
        (above := parts[-1].prev_named_sibling)
        and above.is_extra
        and above.end_point.row + 1 == parts[-1].start_point.row
    ):
        parts.append(above)
    return parts


def _skeleton(root: Node, left_out: set[Node]) -> list[tuple[int, str]]:
    """Each token with its column, which matters in Python. Comments count, since some are directives."""
    nodes = walk(root, lambda node: [] if node in left_out or node.type == "string" else node.children)
    leaves = (node for node in nodes if node not in left_out and (not node.child_count or node.type == "string"))
    return [(node.start_point.column, text) for node in leaves if (text := source(node)).strip()]
