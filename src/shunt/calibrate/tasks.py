"""A task, and where tasks are kept: a file for the user to edit, and a record of what Shunt found out."""

import re
from hashlib import sha256
from pathlib import Path
from typing import Literal, TypeAlias
from unicodedata import normalize

import msgspec
from msgspec import Struct

from shunt.config.paths import read_text
from shunt.errors import BadInput
from shunt.verify.disk import load, remove_tree, save

Size: TypeAlias = Literal["small", "medium", "large"]
Author: TypeAlias = Literal["message", "model", "user"]
SkipReason: TypeAlias = Literal[
    "no_tests",
    "no_code",
    "too_large",
    "not_a_task",
    "not_fetched",
    "passes_before",
    "environment",
    "flaky",
    "unfair",
    "switched_off",
]

_HEADER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_LOOSE_SWITCH = re.compile(r"\s*---|\s*use\s*[:=]", re.IGNORECASE)
_SWITCH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class Commit(Struct, frozen=True):
    """One commit, or a merged branch as a whole."""

    commit: str
    parent: str
    subject: str
    date: str
    lines: int
    """Of source code, added and removed."""
    size: Size
    area: str


class Task(Commit, frozen=True):
    tests: tuple[str, ...]
    """The hidden tests: they fail on the parent and pass on the commit."""
    statement: str | None
    """None until a model has written it."""
    stated_by: Author | None
    file: str

    @property
    def digest(self) -> str:
        return digest_of(self.statement or "")


class Skipped(Struct, frozen=True):
    commit: str
    subject: str
    reason: SkipReason
    detail: str = ""


class Unusable(Exception):
    def __init__(self, reason: SkipReason, detail: str = "") -> None:
        super().__init__(detail)
        self.reason = reason

    def of(self, commit: Commit) -> Skipped:
        return Skipped(commit.commit, commit.subject, self.reason, str(self))


class HiddenTests(Struct, frozen=True):
    """Those of one suite."""

    suite: str
    tests: tuple[str, ...]
    scope: tuple[str, ...]
    """What was run to find them. Empty for the whole suite."""
    seconds: float


class Proof(Struct, frozen=True):
    hidden: tuple[HiddenTests, ...]
    flaky: tuple[str, ...]


class Finding(Struct, frozen=True):
    """What testing a commit showed."""

    commit: Commit
    environment: str
    """A digest of what it was tested with."""
    result: Proof | None
    skipped: Skipped | None = None
    number: int = 0
    """Its place among the tasks, once it has been given a file."""
    stated: tuple[Author, str] | None = None
    """Who wrote the statement that Shunt put in its file, and that statement's digest."""
    faults: tuple[str, ...] = ()
    """What was wrong with a model's first statement."""


class TaskFiles:
    def __init__(self, folder: Path) -> None:
        self.folder, self._findings = folder / "tasks", folder / "findings"
        self.dead_end = self._findings / "dead-end"
        """Says in which state of the repository a search gave up."""

    def findings(self) -> dict[str, Finding]:
        found = (load(path, Finding) for path in self._findings.glob("*"))
        return {finding.commit.commit: finding for finding in found if finding}

    def finding(self, task: Commit) -> tuple[Finding, Proof]:
        finding = load(self._findings / task.commit, Finding)
        if not (finding and finding.result):
            raise BadInput(f"Shunt's data for the task {task.commit[:12]} is gone. Run `shunt calibrate` again.")
        return finding, finding.result

    def keep(self, finding: Finding) -> None:
        save(self._findings / finding.commit.commit, finding)

    def forget(self) -> None:
        remove_tree(self._findings)

    def path(self, commit: Commit) -> Path:
        return self.folder / f"{commit.commit[:12]}.md"

    def write(self, commit: Commit, statement: str = "", dropped: str = "") -> None:
        import yaml

        header = {"subject": commit.subject, "use": not dropped} | ({"note": dropped} if dropped else {})
        text = f"---\n{yaml.safe_dump(header, allow_unicode=True, sort_keys=False, width=1000)}---\n{statement}\n"
        self.folder.mkdir(parents=True, exist_ok=True)
        pending = self.path(commit).with_suffix(".new")
        pending.write_text(text, encoding="utf-8")
        pending.replace(self.path(commit))

    def read(self, finding: Finding) -> Task:
        """Raises Unusable for one that is deleted or switched off."""
        path = self.path(finding.commit)
        if (text := read_text(path)) is None:
            raise Unusable("switched_off", f"{path.name} was deleted.")
        header, statement = _parsed(text, path)
        if not _SWITCH[header.get("use", "true").lower()]:
            raise Unusable("switched_off", header.get("note", ""))
        author, digest = finding.stated or (None, None)
        return Task(
            **msgspec.structs.asdict(finding.commit),
            tests=tuple(test for hidden in finding.result.hidden for test in hidden.tests) if finding.result else (),
            statement=statement or None,
            stated_by=(author if digest == digest_of(statement) else "user") if statement else None,
            file=str(path),
        )


def digest_of(statement: str) -> str:
    """An editor that changes only white space or the form of accents does not make it another statement."""
    return sha256(normalize("NFC", " ".join(statement.split())).encode()).hexdigest()[:16]


def _parsed(text: str, path: Path) -> tuple[dict[str, str], str]:
    import yaml

    advice = "Start it with three lines: `---`, `use: true` or `use: false`, and `---`."
    if "\0" in text:
        raise BadInput(f"{path} is not UTF-8 text. Save it again as UTF-8.")
    if not (found := _HEADER.match(text)):
        if _LOOSE_SWITCH.match(text) or re.search(r"^use: \w+\s*$", text, re.MULTILINE):
            raise BadInput(f"The header of {path} is incomplete. {advice}")
        return {}, text.strip()
    try:
        header = msgspec.convert(yaml.load(found[1], yaml.BaseLoader) or {}, dict[str, str])
    except (yaml.YAMLError, msgspec.ValidationError):
        raise BadInput(f"The header of {path} is not a list of `name: value` lines. {advice}") from None
    if unknown := sorted(header.keys() - {"subject", "use", "note"}):
        raise BadInput(f"The header of {path} has {unknown[0]!r}. It takes only `subject`, `use` and `note`.")
    if header.get("use", "true").lower() not in _SWITCH:
        raise BadInput(f"{path} has `use: {header['use']}`. Write `use: true` or `use: false`.")
    if len(re.findall(r"^use *:", found[1], re.MULTILINE)) > 1:
        raise BadInput(f"The header of {path} has `use` twice. Remove one.")
    return header, text[found.end() :].strip()
