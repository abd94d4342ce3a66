"""The `test` target of make, just or Task, where Shunt knows no framework beneath it."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from shunt.verify.runners.base import Build, Invocation, Report, Run, Runner, SnapshotFiles
from shunt.verify.runners.ccache import through_ccache
from shunt.verify.runners.command import Command
from shunt.verify.runners.native_code import COMPILE_ERROR, NATIVE, own_files
from shunt.verify.runners.recipes import JUSTFILES, MAKEFILES, TASKFILES
from shunt.verify.runners.results import text_of

_NAMES = ("test", "tests", "check", "run_tests", "run-tests", "runtests")
_KNOWN = re.compile(
    r"\b(?:py\.?test|unittest|[tn]ox|jest|vitest|mocha|npm|pnpm|yarn|cargo|c(?:test|make)|mvnw?|gradlew?|dotnet|rspec"
    r"|rake|phpunit|mix|bats|go\)? test|(?:manage|runtests|setup)\.py)\b",
    re.IGNORECASE,
)
_SETS_UP = re.compile(r"\b(?:npm|pnpm|yarn|pip3?|uv|poetry|bundle|curl|wget|submodule|config\.status|configure)\b")
_DID_NOT_START = re.compile(
    r"\*\*\* .*Error 12[67]$|No rule to make target .(?:(?:run[-_]?)?tests?|check)'\.|exit (?:code|status) 127$",
    re.MULTILINE,
)
_DID_NOTHING = re.compile(r"\Amake: (?:.\w+' is up to date|Nothing to be done for .\w+')\.\s*\Z")
_TEST_SCRIPT = re.compile(r"\s+(?:@|- )?(?:(?:ba)?sh +)?(?:\./)?tests?/(?!.*(?:e2e|integration))\S+\.sh\b")
_LINTER = re.compile(r"lint|\b(?:ruff|flake8|black|isort|prettier|fmt|gofmt|clippy|shellcheck)\b")
_INCLUDE = re.compile(r"^[-s]?include +([\w./ -]+)$", re.MULTILINE)
_STYLE = re.compile(r"(?:(?:test|check)[-_])?(?:\w*lint|fmt|format|style|tidy)(?:[-_]check)?$")
_BUILDS = re.compile(r"^[^\t:\n]+::?[^#;\n]*[$.%]|\$[({](?:CC|CXX)[)}]|\b(?:g?cc|clang|[gc]\+\+) ", re.MULTILINE)
"""A rule that compiles, or that depends on files."""
_LINKS_FROM_ABOVE = re.compile(r"-L ?\.\.|\.\./\S*\.(?:a|so|dylib)\b")
_JUST_BODY = r"(?:\n+[ \t].*)*"
_FILES_PER_COMMAND = 2000
_NEVER = "(?!)"
_EXTENSIONS = "c cc cpp cxx h hh hpp s S f90 zig nim d lua hs ml erl lisp el scm pl pm swift v sv"


class Target(Runner):
    sources = tuple(f"*.{extension}" for extension in _EXTENSIONS.split())
    tests = (
        *(f"{parent}{name}/*" for name in ("test", "tests", "t", "spec") for parent in ("", "*/")),
        *(f"{parent}{name}" for name in ("test.*", "tests.*", "test_*", "test-*") for parent in ("", "*/")),
        *("*_test.*", "*_tests.*", "*_spec.*"),
    )
    is_last_resort = True

    def __init__(self, name: str, files: tuple[str, ...], rule: str, called_rule: str | None = None) -> None:
        """`rule` matches the definition of a target, whose name goes in place of `NAME`.

        `called_rule` also matches one that only another target can call, since it needs arguments.
        """
        self.name, self._files, self._rule, self._called_rule = name, files, rule, called_rule or rule

    def declared_in(self, folder: Path, files: Sequence[str]) -> bool:
        return self._target(folder) is not None

    def repeats_another(self, folder: Path) -> bool:
        return any(map(_KNOWN.search, self._called(folder).values()))

    def has_tests_of_its_own(self, folder: Path) -> bool:
        text = "\n".join(rule for name, rule in self._called(folder).items() if not _STYLE.match(name))
        steps = text.split("\n")
        has_script = any(_TEST_SCRIPT.match(step) and not _KNOWN.search(step) for step in steps)
        is_plain = not (_SETS_UP.search(text) or _LINTER.search(text))
        return has_script and is_plain and self.repeats_another(folder)

    def invocation(self, run: Run) -> Invocation:
        return Invocation(self.command(run), self._environment(run))

    def command(self, run: Run) -> tuple[str, ...]:
        return (self.name, *self.options(run), self._name(run))

    def builds_for(self, run: Run, root: Path, snapshot: SnapshotFiles) -> Iterator[Build]:
        """Where not everything is rebuilt, the sources are made to look new: few makefiles list their headers."""
        if "-B" in self.options(run):
            return
        sources = [f"./{path}" for path in snapshot() if f"*.{path.rpartition('.')[2]}" in self.sources]
        for start in range(0, len(sources), _FILES_PER_COMMAND):
            touch = Invocation(("touch", "-c", *sources[start : start + _FILES_PER_COMMAND]))
            yield Build(root, touch, error=_NEVER, can_be_kept=False)

    def options(self, run: Run) -> tuple[str, ...]:
        return ()

    def read(self, run: Run, output: str, exit_code: int) -> Report:
        if (_DID_NOT_START if exit_code else _DID_NOTHING).search(output):
            return Report()
        return Command(f"{self.name} {self._name(run)}", ()).read(run, output, exit_code)

    def _environment(self, run: Run) -> dict[str, str]:
        # A make that started Shunt would pass on its options, such as ignoring errors, and reword the messages.
        return {"TEST_REPORTS_DIR": str(run.reports), "MAKEFLAGS": "", "MAKELEVEL": "", **through_ccache(run)}

    def _name(self, run: Run) -> str:
        return (self._target(run.files) or _NAMES)[0]

    def _text(self, folder: Path) -> str:
        return next(filter(None, (text_of(folder / name) for name in self._files)), "")

    def _called(self, folder: Path, in_recipes: bool = True) -> dict[str, str]:
        """The definitions of the target and of those that it names, in turn: as prerequisites, or also `in_recipes`."""
        text, target = self._text(folder), self._target(folder)
        rules = dict([target] if target else [])
        queue, seen = list(rules.values()), set(rules)
        for definition in queue:
            naming = definition if in_recipes else definition.partition("\n")[0]
            for name in sorted(set(re.findall(r"\w[\w-]*", naming)) - seen):
                seen.add(name)
                if rule := re.search(self._called_rule.replace("NAME", re.escape(name)), text, re.MULTILINE):
                    rules[name] = rule[0]
                    queue.append(rule[0])
        return rules

    def _target(self, folder: Path) -> tuple[str, str] | None:
        """Its name and its definition."""
        text = self._text(folder)
        for name in _NAMES:
            rule = re.search(self._rule.replace("NAME", name), text, re.MULTILINE)
            # `check` is as often a linter, and style never fails a turn unasked.
            if rule and (name != "check" or ("test" in rule[0].lower() and "lint" not in rule[0])):
                return name, rule[0]
        return None


class Make(Target):
    def __init__(self) -> None:
        super().__init__("make", MAKEFILES, r"^(?:[\w.-]+ +)*NAME(?: +[\w.-]+)* *::?(?!:?=).*(?:\n\t.*)*")

    def _text(self, folder: Path) -> str:
        own = super()._text(folder)
        included = (name for line in _INCLUDE.findall(own) for name in line.split())
        return "\n".join([own, *(text_of(folder / name) for name in included if (folder / name).is_file())])

    def builds_for(self, run: Run, root: Path, snapshot: SnapshotFiles) -> Iterator[Build]:
        """Contributors run `make && make test`, so the target may use a program or library that it does not build."""
        yield from super().builds_for(run, root, snapshot)
        called = "\n".join(self._called(run.files, in_recipes=False).values())
        if run.folder != root and _LINKS_FROM_ABOVE.search(self._text(run.files)):
            folder = run.folder.parent
        elif not _BUILDS.search(called) and any(map(NATIVE.search, own_files(run, root, snapshot))):
            folder = run.folder
        else:
            return
        if self._text(run.seen(folder)):
            invocation = Invocation(("make", *self._rebuilding(run.seen(folder))), self._environment(run))
            yield Build(folder, invocation, error=COMPILE_ERROR)

    def options(self, run: Run) -> tuple[str, ...]:
        return self._rebuilding(run.files)

    def _rebuilding(self, folder: Path) -> tuple[str, ...]:
        """File times cannot tell which snapshot built a file, and few makefiles list their headers."""
        everything = () if _SETS_UP.search(self._text(folder)) else ("-B",)
        return ("-k", *everything, *(f"--old-file={name}" for name in self._called(folder) if _STYLE.match(name)))


TARGETS = (
    Make(),
    Target(
        "just",
        JUSTFILES,
        r"""^@?NAME(?: +(?:\*\w+|\w+=(?:"[^"]*"|'[^']*')))* *:(?!=).*""" + _JUST_BODY,
        r"^@?NAME(?: [^:\n]*)?:(?!=).*" + _JUST_BODY,
    ),
    Target("task", TASKFILES, r"^( {2}| {4})NAME:.*(?:\n\1 .*)*"),
)
