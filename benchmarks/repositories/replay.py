"""Put one case to `shunt verify`, and mark the answer."""

import json
import shutil
import sys
from pathlib import Path

from msgspec import Struct

from benchmarks.repositories.process import run
from benchmarks.repositories.truth import Truth, read, same_tests, truth_of

SHUNT = str(Path(sys.executable).with_name("shunt"))
CODE = (".py", ".js", ".ts", ".go", ".rs", ".c", ".h", ".rb", ".java")


class Outcome(Struct):
    repository: str
    case: str
    good: bool
    truth: Truth
    answer: dict
    mark: str
    cold_cpu: float | None = None
    """This and the rest are shares of one plain run."""
    cached_cpu: float | None = None
    warm_break_time: float | None = None
    warm_break_cpu: float | None = None


def mark(truth, answer, good, checks=(), slow=False):
    if answer["verdict"] == "pass" and not good:
        return "false pass"
    if answer["verdict"] == "fail" and truth.verdict != "fail":
        return "false fail"
    if answer["verdict"] != truth.verdict:
        return "needless none" if answer["verdict"] == "none" else "wrong verdict"
    if answer["reason"] != truth.reason:
        return "wrong reason"
    if truth.field:
        named = [test for test in answer[truth.field] if not test.startswith(tuple(checks))]
        # In a slow suite Shunt stops at the first break that it confirms.
        if not same_tests(truth.tests, named, some_suffice=slow and truth.reason == "broke"):
            return "wrong tests"
    return "right"


def replay(checkout, case, with_cached):
    truth, good, slow = truth_of(checkout, case), case.kind == "merged", checkout.description.slow
    is_whole = good or (not slow and _runs_to_the_end(checkout, case))
    plain = checkout.timed(case.base, case.tree if is_whole else case.base)
    # On a busy machine its length would flatter Shunt.
    seconds = min(plain.seconds, plain.cpu)

    def asked(warm):
        answer, finished = _ask(checkout, case, warm)
        marked = mark(truth, answer, good, checkout.description.checks, slow)
        # Giving up is cheap, so only a right verdict and reason have a cost worth comparing.
        counts = marked in ("right", "wrong tests")
        return answer, marked, *((finished.cpu / plain.cpu, finished.seconds / seconds) if counts else [None] * 2)

    answer, marked, cpu, time = asked(warm=slow)
    outcome = Outcome(checkout.name, case.name, good, truth, answer, marked)
    if slow:
        outcome.cached_cpu = cpu
        if truth.verdict == "fail":
            outcome.warm_break_time, outcome.warm_break_cpu = time, cpu
        return outcome
    outcome.cold_cpu = cpu
    if with_cached:
        answer, marked, outcome.cached_cpu, _ = asked(warm=True)
        if marked != "right" and (outcome.mark == "right" or marked.startswith("false")):
            outcome.answer, outcome.mark = answer, marked
    return outcome


def forget(checkout):
    shutil.rmtree(checkout.state / "warm", ignore_errors=True)


def _runs_to_the_end(checkout, case):
    """A broken tree may not load, or may stop at its first failure. Then the old one gives the plain run."""
    old, new = (read(checkout.description, checkout.tested(case.base, tree)) for tree in (case.base, case.tree))
    return bool(checkout.description.passed) and len(new.passed | new.failed) >= len(old.passed | old.failed)


def _ask(checkout, case, warm):
    data, warmed = checkout.state / "data", checkout.state / "warm" / case.base
    shutil.rmtree(data, ignore_errors=True)
    if warm and warmed.exists():
        shutil.copytree(warmed, data, symlinks=True)
    elif warm:
        checkout.change(case.base, case.base)
        _add_blank_lines(checkout, case)
        _verify(checkout)
        data.mkdir(exist_ok=True)
        shutil.copytree(data, warmed, symlinks=True)
    checkout.change(case.base, case.tree)
    return _verify(checkout)


def _add_blank_lines(checkout, case):
    """An earlier, harmless turn: it has the old tree run, and gives away nothing of the case's result."""
    for path in checkout.changed(case.base, case.tree, "M"):
        if path.endswith(CODE):
            with (checkout.root / path).open("a") as file:
                file.write("\n")


def _verify(checkout):
    folders = {"SHUNT_CONFIG_DIR": str(checkout.state / "config"), "SHUNT_DATA_DIR": str(checkout.state / "data")}
    finished = run([SHUNT, "verify", "--json"], checkout.root, checkout.environ | folders)
    try:
        return json.loads(finished.output), finished
    except json.JSONDecodeError:
        return {"verdict": "none", "reason": "crashed", "detail": finished.errors[-2000:]}, finished
