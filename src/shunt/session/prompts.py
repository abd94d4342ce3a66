"""What a user's prompt says to Shunt. The rules read English."""

import re
from typing import NamedTuple

from shunt.verify.assessment import Demand
from shunt.verify.compare.required import required_by

# `opencode run` puts quotes around its prompt.
_ORDER = re.compile(r'\s*"?shunt\s+(good|bad|up|top|auto)(?:[\s.,:;!"]+(.*))?', re.IGNORECASE | re.DOTALL)
_COMPLAINT = re.compile(
    r"\A\W*(?:wrong[,.!]|wtf\b|ugh\b)"
    r"|\bstill (?:broken|wrong|fail(?:s|ing)|crash(?:es|ing)|not working|(?:does|is)(?:n.?t| not) work)"
    r"|\b(?:that|this|it)(?:.?s| is| was) (?:(?:all|just|totally|completely) )?(?:wrong|not (?:right|what I))\b"
    r"|\b(?:that|this|it) (?:did|does)(?:n.?t| not) (?:work|help|fix)\b"
    r"|\byou(?:.ve| have| just)? (?:broke|broken|ignored|misunderstood|keep \w+ing)\b"
    r"|\bI (?:already |just )?told you\b|\bnot what I (?:asked|wanted|meant)\b",
    re.IGNORECASE,
)
_LEAD_IN = r"(?:please|just|now|no|nope|ok|okay|actually|so|then|and|let.?s|(?:can|could|would|will) you)"
_WORK = r"(?:changes?|edits?|commits?|work|turn|attempt|fix|refactor(?:ing)?)"
_WHOLE = (
    r"(?:(?:all (?:of )?)?(?:that|this|it|those|these|them)(?: all)?|everything|all"
    r"|(?:all (?:of )?)?(?:what|everything) you (?:just )?(?:did|changed|wrote)"
    rf"|(?:all (?:of )?)?(?:(?:the|your|that|this|those|these) )?(?:(?:last|latest|previous|whole|two|\d) )*{_WORK})"
)
_TAKE_BACK = (
    rf"(?:undo|revert|roll ?back|discard|back out|throw away)(?: {_WHOLE})?"
    rf"|(?:roll|take|put|change) {_WHOLE} back(?: (?:to )?(?:how|the way|as|what) it was)?"
    rf"|throw {_WHOLE} (?:away|out)|back {_WHOLE} out"
)
_ENDING = r"\s*(?:$|[.,;:!?-](?!\w)|(?:and|then|please|now|completely|entirely|you)\b)"
_UNDO = re.compile(rf"(?:^|[.,;:!?-] )(?:{_LEAD_IN},? )*(?:{_TAKE_BACK}){_ENDING}", re.IGNORECASE | re.MULTILINE)
_OPENING_CHARS = 300
_TESTS = r"(?:(?:the|those|these|some|old|existing|unit|any) ){0,3}(?:tests?|specs?|suite)"
_RED_ON_PURPOSE = re.compile(
    rf"\b(?:leave|keep) {_TESTS} (?:failing|red|broken)\b"
    rf"|\b(?:do not|don.?t) (?:worry about|bother with) (?:breaking |failing )?{_TESTS}\b"
    rf"|\b(?:fine|ok|okay) (?:if|for) {_TESTS} (?:to )?(?:fails?|breaks?|go red)\b"
    rf"|\bI(?:.ll| will) (?:fix|update) {_TESTS}\b"
    r"|\bbreak \S+(?: \S+){0,3} on purpose\b|\b(?:deliberately|intentionally) (?:break|introduce a bug)\b",
    re.IGNORECASE,
)
_NEGATION = re.compile(r"(?:\b(?:not|no|never|dont|if|unless)\b|n.t\b)[^.,;!?\n]*\Z", re.IGNORECASE)


class Order(NamedTuple):
    """`shunt good`, `bad`, `up`, `top` or `auto`, typed as a prompt."""

    word: str
    has_more: bool

    @property
    def moves_route(self) -> bool:
        return self.word not in ("good", "bad")


def order_in(prompt: str) -> Order | None:
    said = _ORDER.fullmatch(prompt)
    return Order(said[1].lower(), bool(said[2])) if said else None


def complains(prompt: str) -> bool:
    return bool(_COMPLAINT.search(_opening(prompt)))


def asks_to_undo(prompt: str) -> bool:
    """ "Remove the debug prints" does not: that work did its job."""
    return bool(_UNDO.search(_opening(prompt)))


def asks_for_red_tests(prompt: str) -> bool:
    asks = _RED_ON_PURPOSE.finditer(prompt)
    return any(not _NEGATION.search(prompt[max(0, ask.start() - 60) : ask.start()]) for ask in asks)


def says_tests_are_failing(prompt: str) -> bool:
    """ "Make sure the tests pass" does not: it is as often said of a suite that is green."""
    required = required_by(Demand(prompt=prompt))
    return required.failing or required.the_one_failing


def _opening(prompt: str) -> str:
    """Further on, the words are more likely in pasted text."""
    return prompt.strip()[:_OPENING_CHARS]
