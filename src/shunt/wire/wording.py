"""Every piece of text that Shunt puts in front of a model in place of something it cannot send."""

IMAGE_OMITTED = "[An image was left out: this model reads only text.]"
DOCUMENT_OMITTED = "[A document was left out: this model cannot read it.]"
MEDIA_FOLLOWS = "[See the attachment in the next message.]"
NO_OUTPUT = "(no output)"
NO_RESULT = "This call was interrupted and has no result."
NO_REASONING = " "
"""Stands in where reasoning is required and there is none. Some providers refuse an empty string."""
TOOL_FAILED = "Error: "
OPENING = "Begin."
CONTINUE = "Continue from exactly where your last message ends."
JSON_ONLY = "Reply with one JSON object and nothing else."


def reminder(text: object) -> str:
    return f"<system-reminder>\n{text}\n</system-reminder>"


def omitted(kind: str) -> str:
    return f"[Content of type {kind} was left out: this model cannot read it.]"


def demand_call(name: object) -> str:
    return f"You must reply by calling the tool {name}." if name else "You must reply by calling one of your tools."


def follow_schema(schema: str) -> str:
    return f"{JSON_ONLY} It must match this JSON schema: {schema}"


def tool_change(name: object, available: bool) -> str:
    return f"The tool {name} is {'now' if available else 'no longer'} available."


def tools_found(count: int) -> str:
    return f"Found {count} tools, which you can now call."


def freeform(description: str, syntax: str, grammar: str) -> str:
    rules = f" It must follow this {syntax} grammar:\n{grammar}" if grammar else ""
    return f"{description}\n\nHere this tool is called with JSON: put its raw text in the `input` argument.{rules}"
