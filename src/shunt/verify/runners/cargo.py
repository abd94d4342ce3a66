"""`cargo test`, read from libtest's text because its JSON is for nightly only. Ids are `binary::path::to::test`."""

import re
from collections.abc import Sequence
from pathlib import Path

from shunt.verify.runners.base import Case, Invocation, Report, Run, Runner, Status
from shunt.verify.runners.cargo_manifest import features_in_use, left_out_by_default
from shunt.verify.runners.results import SEPARATOR, ending, plain, report_of, selected, text_of, with_load_error

_BINARY = re.compile(r"^ +(?:Running .*[/\\](\w+)-[0-9a-f]{16}(?:\.exe)?\)?|(Doc-tests [\w-]+))$", re.MULTILINE)
_TEST = re.compile(r"^test (.+?)(?: - should panic| - compile fail| - compile)? \.\.\. (.*)$", re.MULTILINE)
_FAILURE_OUTPUT = re.compile(r"^---- (.+) stdout ----$", re.MULTILINE)
_DOC_LINE = re.compile(r" ?(?:- )?\(line \d+\)$")
_WORKSPACE = re.compile(r"^\[workspace[].]", re.MULTILINE)
_HAS_TESTS = re.compile(r"#\[[\w:(]*test\b|//[/!] *```")
_ENV = {"CARGO_TERM_QUIET": "false", "CARGO_TERM_VERBOSE": "false", "RUST_TEST_NOCAPTURE": "0"}


class CargoTest(Runner):
    name = "cargo test"
    sources = ("*.rs", "Cargo.toml", "Cargo.lock")
    tests = ("tests/*", "*/tests/*", "*/tests.rs", "*_test.rs", "*_tests.rs")
    builds = ("target",)

    def stands_alone(self, folder: Path) -> bool:
        top = next((parent for parent in folder.parents if _WORKSPACE.search(text_of(parent / "Cargo.toml"))), None)
        return not top or folder in left_out_by_default(top)

    def declared_in(self, folder: Path, files: Sequence[str]) -> bool:
        if "Cargo.toml" not in files:
            return False
        # A crate inside another that has no tests is a sample, whose dependencies may never have been fetched.
        is_inner = any((parent / "Cargo.toml").exists() for parent in folder.parents)
        return not is_inner or any(_HAS_TESTS.search(text_of(folder / f)) for f in files if f.endswith(".rs"))

    def invocation(self, run: Run) -> Invocation:
        argv = ["cargo", "test", "--no-fail-fast", "--color=never"]
        manifest = text_of(run.files / "Cargo.toml")
        is_whole = bool(_WORKSPACE.search(manifest)) and "default-members" not in manifest
        argv += ["--workspace"] * is_whole
        if features := features_in_use(run, is_whole):
            argv.append(f"--features={','.join(features)}")
        names = [test.partition(SEPARATOR)[2] for test in selected(run)]
        if names and all(re.fullmatch(r"[\w:#]+", name) for name in names):
            argv += ["--", "--exact", *names]
        # Cargo goes by modification times, so a target folder that the user builds in would mix up the two trees.
        target = str(run.folder / "target")
        return Invocation(tuple(argv), _ENV | {"CARGO_TARGET_DIR": target, "CARGO_BUILD_BUILD_DIR": target})

    def read(self, run: Run, output: str, exit_code: int) -> Report:
        preamble, *parts = _BINARY.split(plain(output))
        cases = []
        load_errors = {}
        for binary, docs, text in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
            prefix = (binary or docs) + SEPARATOR
            cases += [(prefix + _DOC_LINE.sub("", name), case) for name, case in _cases(text)]
            if not re.search(r"^test result: ", text, re.MULTILINE) and re.search(r"^error\b", text, re.MULTILINE):
                load_errors[prefix] = ending(text)
        report = report_of(cases, load_errors)
        unbuilt = re.search(r"^error: (?:could not compile|failed to parse manifest)", preamble, re.MULTILINE)
        return with_load_error(report, preamble, r"^error\b") if unbuilt else report


def _cases(text: str) -> list[tuple[str, Case]]:
    """The closing list of failures decides, since a child process can print into the middle of a result's line."""
    results, _, details = text.partition("\nfailures:\n")
    details, _, failures = details.rpartition("\nfailures:\n")
    failed = {line.strip() for line in failures.split("\n")}
    _, *sections = _FAILURE_OUTPUT.split(details)
    outputs = dict(zip(sections[::2], sections[1::2], strict=True))
    finished = "\ntest result: " in text
    cases = []
    for name, result in _TEST.findall(results):
        status: Status = "passed"
        if result.startswith("ignored"):
            status = "skipped"
        elif name in failed or result == "FAILED" or (result != "ok" and not finished):
            status = "failed"
        cases.append((name, Case(status, outputs.get(name, "").strip())))
    return cases
