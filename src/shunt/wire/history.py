"""Makes a request acceptable to any provider: paired calls and results, safe names, and only its own reasoning."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from msgspec.structs import replace

from shunt.wire import wording
from shunt.wire.api import Api
from shunt.wire.names import fit_tool_name, hashed_tool_name, mint_call_id
from shunt.wire.request import Call, Media, Message, Part, Request, Result, Text, Thought, Tool, untranslatable
from shunt.wire.seals import Seals
from shunt.wire.target import Target
from shunt.wire.tool_schemas import fit_schema

_DEFAULT_NAMESPACE = "functions"


class History:
    """Rewrites `request` in place, and keeps what is needed to undo the renaming in the reply."""

    def __init__(self, request: Request, api: Api, target: Target, seals: Seals) -> None:
        self.tools: dict[str, Tool] = {}
        """The agent's tools, by the names that the model knows."""
        self.call_ids: Counter[str] = Counter()
        self._names: dict[tuple[str | None, str], str] = {}
        self._api = api
        self._target = target
        self._seals = seals
        self._keeps_system = api.takes_system_messages(target)
        self._fit_tools(request)
        self._fit_messages(request)

    def _name(self, name: str, namespace: str | None) -> str:
        key = (None if namespace == _DEFAULT_NAMESPACE else namespace, name)
        if key not in self._names:
            flat = fit_tool_name(f"{namespace}__{name}" if key[0] else name)
            self._names[key] = hashed_tool_name(flat, key) if flat in self.tools else flat
        return self._names[key]

    def _fit_tools(self, request: Request) -> None:
        if request.web_search and not self._api.can_search(self._target):
            request.web_search = None
        if request.hosted_tools and not (request.tools or request.web_search):
            what = f"the tool {request.hosted_tools[0]}, which runs on the vendor's servers,"
            raise untranslatable(what, "Do without it or use a tool that runs locally")
        for tool in request.tools:
            self.tools.setdefault(self._name(tool.name, tool.namespace), tool)
        plain = self._target.quirks.plain_schemas
        request.tools = [
            replace(tool, name=name, schema=fit_schema(bytes(tool.schema), plain)) for name, tool in self.tools.items()
        ]
        choice = request.tool_choice
        if isinstance(choice, Tool) and request.web_search and not request.tools:
            request.tool_choice = "required"
        elif isinstance(choice, Tool):
            request.tool_choice = replace(choice, name=self._name(choice.name, choice.namespace))
            if request.tool_choice.name not in self.tools:
                raise untranslatable(f"a tool_choice of {choice.name}", "Choose one of the request's own functions")
        if not (request.tools or request.web_search):
            request.tool_choice = request.parallel_calls = None

    def _fit_messages(self, request: Request) -> None:
        messages = [message for message in request.messages if message.parts or message.effort]
        opening = next((at for at, message in enumerate(messages) if message.role != "system"), len(messages))
        request.system += [part for message in messages[:opening] for part in message.parts if isinstance(part, Text)]
        fitted = [message for step in _steps(messages[opening:]) for message in self._fit_step(*step)]
        if all(message.effort for message in fitted):
            fitted.append(Message("user", [Text(wording.OPENING)]))
        # OpenAI refuses two markers in a row, and the first would apply to nothing.
        request.messages = [one for one, after in pairwise(fitted) if not (one.effort and after.effort)] + fitted[-1:]

    def _fit_step(self, said: list[Part], answers: list[Message]) -> list[Message]:
        """The assistant's message, then one result for each of its calls, then whatever else came in answer."""
        waiting: dict[str, list[str]] = {}
        said = self._fit_assistant(said, waiting) if said else said
        results: dict[str, Result] = {}
        later = []
        for message in answers:
            rest: list[Part] = []
            for part in message.parts:
                if not isinstance(part, Result):
                    rest.append(part)
                elif ids := waiting.get(part.call_id):
                    part.call_id = ids.pop(0)
                    results[part.call_id] = self._fit_result(part, rest)
                else:
                    rest += part.parts
            if rest:
                later.append(self._fit_input(message, rest))
            elif message.effort:
                later.append(message)
        # Agents list results as they finish, and some models pair them with calls by position.
        calls = [part.id for part in said if isinstance(part, Call)]
        ordered: list[Part] = [results.get(call) or Result(call, [Text(wording.NO_RESULT)]) for call in calls]
        step = [Message("assistant", said)] if said else []
        return [*step, Message("tool", ordered), *later] if ordered else step + later

    def _fit_assistant(self, parts: list[Part], waiting: dict[str, list[str]]) -> list[Part]:
        fitted: list[Part] = []
        after_call = 0
        for part in parts:
            if isinstance(part, Thought):
                part.native = self._seals.unpack(part.signature)
            elif isinstance(part, Call):
                if state := self._seals.recall(part.id):
                    fitted[after_call:after_call] = [Thought("", native=native) for native in state.get("thoughts", ())]
                    part.extra_content = state.get("extra_content")
                self._rename(part, waiting)
                after_call = len(fitted) + 1
            fitted.append(part)
        return fitted if any(isinstance(part, Text | Call) for part in fitted) else []

    def _rename(self, call: Call, waiting: dict[str, list[str]]) -> None:
        """Some providers reuse ids from turn to turn, and others refuse a repeated one."""
        given = call.id
        repeats = self.call_ids.get(given, 0)
        self.call_ids[given] = repeats + 1
        call.id = mint_call_id(given, repeats) if repeats else self._api.fit_call_id(given)
        call.name = self._name(call.name, call.namespace)
        waiting.setdefault(given, []).append(call.id)

    def _fit_result(self, result: Result, attachments: list[Part]) -> Result:
        if not result.has_media:
            return result
        for at, part in enumerate(result.parts):
            if isinstance(part, Media):
                result.parts[at] = part = self._readable(part)
                if isinstance(part, Media) and not self._api.takes_media_in_results(self._target):
                    attachments.append(part)
                    result.parts[at] = Text(wording.MEDIA_FOLLOWS)
        return result

    def _fit_input(self, message: Message, parts: list[Part]) -> Message:
        parts = [self._readable(part) if isinstance(part, Media) else part for part in parts]
        if message.role != "system":
            return Message("user", parts)
        if self._keeps_system and all(isinstance(part, Text) for part in parts):
            return Message("system", parts)
        return Message("user", [Text(wording.reminder(p.text), p.cache) if isinstance(p, Text) else p for p in parts])

    def _readable(self, media: Media) -> Text | Media:
        target = self._target
        if media.kind == "image":
            return media if target.model.vision else Text(wording.IMAGE_OMITTED, media.cache)
        readable = target.model.vision and self._api.takes_document(target, media.url)
        return media if readable else Text(wording.DOCUMENT_OMITTED, media.cache)


def _steps(messages: list[Message]) -> Iterator[tuple[list[Part], list[Message]]]:
    """What the assistant said in one go, and the messages from there until it speaks again."""
    said: list[Part] = []
    answers: list[Message] = []
    for message in messages:
        if message.role != "assistant":
            answers.append(message)
            continue
        if answers:
            yield said, answers
            said, answers = [], []
        said += message.parts
    yield said, answers
