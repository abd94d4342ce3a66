"""Reads the tools of a Responses request, as plain functions."""

from msgspec import Raw, Struct

from shunt.wire import wording
from shunt.wire.request import Request, Tool, schema_or_empty

SEARCH_TOOL = "tool_search"
FREEFORM_FIELD = "input"

_FREEFORM_SCHEMA = Raw(
    b'{"type":"object","properties":{"input":{"type":"string","description":"The raw input for this tool."}},'
    b'"required":["input"],"additionalProperties":false}'
)


class _Grammar(Struct, gc=False):
    syntax: str = ""
    definition: str = ""


class Declared(Struct, gc=False):
    type: str
    name: str = ""
    description: str | None = None
    parameters: Raw = Raw()
    strict: bool | None = None
    format: _Grammar | None = None
    execution: str | None = None
    tools: "list[Declared] | None" = None


def add_tools(request: Request, declared: list[Declared], namespace: Declared | None = None) -> None:
    """A namespace's description goes in front of its first tool's."""
    space, preface = (namespace.name, namespace.description) if namespace else (None, None)
    for tool in declared:
        description = "\n\n".join(filter(None, (preface, tool.description)))
        preface = None
        if tool.type == "namespace":
            add_tools(request, tool.tools or [], tool)
        elif tool.type == "function":
            request.tools.append(
                Tool(tool.name, description, schema_or_empty(tool.parameters), bool(tool.strict), space)
            )
        elif tool.type == "custom":
            grammar = tool.format or _Grammar()
            description = wording.freeform(description, grammar.syntax, grammar.definition)
            request.tools.append(Tool(tool.name, description, _FREEFORM_SCHEMA, namespace=space, kind="freeform"))
        elif tool.type == SEARCH_TOOL and tool.execution == "client":
            request.tools.append(Tool(SEARCH_TOOL, description, schema_or_empty(tool.parameters), kind="search"))
        else:
            request.hosted_tools.append(tool.type)
