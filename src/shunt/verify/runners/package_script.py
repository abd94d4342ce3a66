"""Finding a runner's command in the `test` script of package.json."""

import os
import re
import shlex
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import islice, takewhile

from shunt.verify.runners.base import Invocation

_TOKEN = re.compile(r"""\d?>&\d|(?:"[^"]*"|'[^']*'|\\.|[^\s"'&|;\\])+|[&|;]+""")
_ASSIGNMENT = re.compile(r"\w+=")
_MANAGERS = ("npm", "pnpm", "yarn", "bun")
_SEQUENCERS = ("run-s", "run-p", "npm-run-all", "npm-run-all2")
_FETCHERS = (("npx",), ("bunx",), ("pnpx",), ("npm", "exec"), ("pnpm", "dlx"), ("yarn", "dlx"))
_LEFT_OUT = re.compile(r"lint|e2e|integration|^(?:(?:test|check)[:-])?(?:format|fmt|prettier)\b")
COVERAGE_TOOLS = ("c8", "nyc")
_ABOUT_COVERAGE = ("report", "check-coverage", "merge", "instrument")
_CHECKERS = (
    *("eslint", "tslint", "oxlint", "stylelint", "jshint", "prettier", "xo", "standard", "biome", "tsd", "--noEmit"),
    *("attw", "publint", "type-coverage", "tstyche", "dtslint", "knip", "size-limit", "remark", "semistandard"),
    *("jest", "vitest", "mocha", "--test", "ava", "karma", "playwright", "cypress"),
)
# Those that need a browser, or keep watching, are not among them.
PLAIN_RUNNERS = {"ava", "tap", "tape", "uvu", "jasmine", "qunit", "lab", "borp", "bnt"}
INTERPRETERS = {"node", "tsx", "bun", "deno", "sh", "bash"}
_MEASURABLE = {*_MANAGERS, *_SEQUENCERS, *PLAIN_RUNNERS, *INTERPRETERS, "npx", "cross-env", "mocha", "jest", "vitest"}
_REDIRECTION = re.compile(r"[&|]|\d?>")
_MAX_STEPS = 200

Step = list[str]
"""One command's words, quoted as in the script so that the shell still expands its globs and variables."""


def steps_of(scripts: Mapping[str, str], name: str) -> list[Step]:
    """The commands that `npm run NAME` comes to, through `pre` scripts and scripts that call others."""
    return list(islice(_expand(scripts, name, ()), _MAX_STEPS))


def is_build(step: Step) -> bool:
    """Whether a step prepares a run. A linter's complaint or another suite's failure would hide every test."""
    installs = step[0] in _MANAGERS and step[1:2] in ([], ["install"], ["i"], ["ci"], ["audit"])
    return not installs and not any(program(word) in _CHECKERS for word in step)


def program(word: str) -> str:
    """`mocha`, for `./node_modules/mocha/bin/_mocha` and `ts-mocha` too."""
    return re.sub(r"^.*\bbin[/\\]_?|^_|^ts-|\.[cm]?js$", "", word.strip("\"'"))


def unpiped(step: Step) -> Step:
    """The step up to a pipe, redirection or `||`, so that options can be added at its end."""
    return list(takewhile(lambda word: not _REDIRECTION.match(word), step))


def without(step: Step, flags: Collection[str], valued: Collection[str] = ()) -> Step:
    """The step without these options. A flag may be followed by a number or a truth value, a valued one by anything."""
    kept = []
    for previous, word in zip(["", *step], step, strict=False):
        is_value = previous in valued or (previous in flags and re.fullmatch(r"\d+|true|false", word))
        if not is_value and word.partition("=")[0] not in (*flags, *valued):
            kept.append(word)
    return kept


def in_shell(shell: Invocation, script: str) -> Invocation:
    """npm hands `--call` down in a variable, and an `npx` in a build or a test then refuses its own arguments."""
    is_npm = shell.argv[-1] == "--call" and os.name != "nt"
    return Invocation((*shell.argv, f"unset npm_config_call; {script}" if is_npm else script), shell.env)


def quoted(word: str, windows: bool) -> str:
    return '"' + word.replace('"', '""') + '"' if windows else shlex.quote(word)


def _expand(scripts: Mapping[str, str], name: str, callers: tuple[str, ...]) -> Iterator[Step]:
    if name in callers or name not in scripts or _LEFT_OUT.search(name):
        return
    callers = (*callers, name)
    yield from _expand(scripts, f"pre{name}", callers)
    for step in _split(scripts[name]):
        variables, command = _variables_of(step)
        wrapper, command = _unwrapped(_without_fetcher(command))
        if not command:
            continue
        called, arguments = _calls(scripts, command)
        if not called:
            yield variables + wrapper + _without_fetcher(command)
        for script in called:
            inner = list(islice(_expand(scripts, script, callers), _MAX_STEPS))
            yield from (variables + each for each in inner[:-1])
            for own, last in map(_variables_of, inner[-1:]):
                yield variables + own + wrapper + last + arguments


def _variables_of(step: Step) -> tuple[Step, Step]:
    start = next((at for at, word in enumerate(step) if word != "cross-env" and not _ASSIGNMENT.match(word)), 0)
    return step[:start], step[start:]


def _unwrapped(command: Step) -> tuple[Step, Step]:
    """What has to stay of a coverage tool, and the command that it measures. Too little coverage is no broken test."""
    tool = program(command[0])
    if tool not in COVERAGE_TOOLS:
        return [], command
    if command[1:2] and command[1] in _ABOUT_COVERAGE:
        return [], []
    start = next((at for at, word in enumerate(command) if program(word) in _MEASURABLE), 0)
    if not start or tool == "c8":
        return [], command[start:]
    # nyc also loads what the tests need, such as a transpiler.
    return [*without(command[:start], ("--check-coverage", "--")), "--check-coverage=false"], command[start:]


def _split(script: str) -> list[Step]:
    steps: list[Step] = [[]]
    for token in _TOKEN.findall(script):
        if token in ("&&", ";"):
            steps.append([])
        else:
            steps[-1].append(token)
    return [step for step in steps if step]


def _calls(scripts: Mapping[str, str], command: Step) -> tuple[list[str], Step]:
    """The scripts that a command calls, and the arguments that it adds."""
    words = [word for word in command[1:] if word not in ("run", "run-script", "-s", "--silent", "--")]
    if command[0] in _SEQUENCERS:
        return [name for word in words for name in scripts if fnmatchcase(name, word.strip("\"'"))], []
    if command[:2] == ["node", "--run"] and words[1:]:
        return [words[1]], words[2:]
    if command[0] == "pnpm" and words and (pattern := re.fullmatch(r"/(.+)/", words[0].strip("\"'"))):
        with suppress(re.error):
            return [name for name in scripts if re.search(pattern[1], name)], []
    if command[0] in _MANAGERS and words and words[0] in scripts:
        elsewhere = any(re.match(r"--?(?:ws?$|workspace|r$|recursive|filter|prefix)", word) for word in words)
        if not elsewhere or "--" in command:
            return [words[0]], words[1:]
    return [], []


def _without_fetcher(command: Step) -> Step:
    """`npx tool@1` becomes `tool`, which is then installed or missing but never downloaded."""
    for fetcher in _FETCHERS:
        if tuple(command[: len(fetcher)]) == fetcher:
            rest = command[len(fetcher) :]
            while rest and rest[0].startswith("-"):
                rest = rest[2 if rest[0] in ("-p", "--package") else 1 :]
            if rest:
                return [re.sub(r"(?<=.)@.*", "", rest[0]), *(word for word in rest[1:] if word != "--")]
    return command
