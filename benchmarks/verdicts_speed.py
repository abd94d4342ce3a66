"""What a verdict, a snapshot, the sandbox, the Stop hook and undo cost, and how that grows, on generated repositories.

Usage: python -m benchmarks.verdicts_speed [verdict | snapshot | (sandbox | scaling | stop_hook | undo) [FILES]]
"""

import asyncio
import os
import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from shunt.config.settings import CaptureSettings, SandboxSettings
from shunt.verify.sandbox.cache import folder_for
from shunt.verify.sandbox.process import Limits
from shunt.verify.sandbox.protection import protection_for
from shunt.verify.sandbox.view import Sandbox
from shunt.verify.snapshots.capture import Snapshots
from shunt.verify.verifier import Verifier
from shunt.verify.workspace import find_workspace
from tests.support.agent import Chat, one_tool_call_a_prompt
from tests.support.launching import launched
from tests.support.provider import ScriptedProvider
from tests.support.repos import BROKEN_CALC, CALC, calc_repo
from tests.support.shunt import Shunt

TESTS, TEST_SECONDS = 60, 0.5
FILES = 50_000
PACKAGES, PACKAGE_FILES, PACKAGE_FILE_BYTES = 1000, 50, 10_000
RUNS = 21
SUITE = f"""import time, pytest, calc

@pytest.mark.parametrize("number", range({TESTS}))
def test_number(number):
    time.sleep({TEST_SECONDS})
    assert number >= calc.BROKEN
"""


def repository(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    subprocess.run(["git", "init", "-q"], cwd=root, check=True)
    subprocess.run(["git", "-c", "core.bigFileThreshold=1", "add", "-A"], cwd=root, check=True)
    return find_workspace(root)


def cpu_seconds():
    """With that of child processes."""
    return sum(os.times()[:4])


def timed(action):
    started = time.perf_counter()
    result = action()
    return time.perf_counter() - started, result


def verdict(folder):
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    workspace = repository(folder / "repo", {"calc.py": "BROKEN = 0\n", "test_calc.py": SUITE})
    cpu = cpu_seconds()
    plain, _ = timed(lambda: subprocess.run(["pytest", "-q"], cwd=workspace.root, capture_output=True, check=True))
    print(f"plain pytest: {plain:.1f} s, {cpu_seconds() - cpu:.1f} s of CPU")
    verifier = Verifier(workspace, CaptureSettings(), folder / "data")

    def turn(code, before):
        (workspace.root / "calc.py").write_text(code)
        after = verifier.snapshots.take()
        return after, verifier.verify(before, after)

    green, assessment = turn("BROKEN = 0  # A first turn, whose result is cached.\n", verifier.snapshots.take())
    print(f"{assessment.reason}: {assessment.seconds / plain:.2f} times one run")
    for broken in (1, 20):
        cpu = cpu_seconds()
        _, assessment = turn(f"BROKEN = {broken}\n", green)
        assert (assessment.reason, len(assessment.broke)) == ("broke", broken), assessment
        print(f"broke, {broken} of {TESTS} tests, confirmed: {assessment.seconds / plain:.2f} times one run", end=", ")
        print(f"{cpu_seconds() - cpu:.1f} s of CPU")


def snapshot(folder):
    files = {f"package{n // 1000}/module{n // 50}/file{n}.py": f"VALUE = {n}\n" * 40 for n in range(FILES)}
    workspace = repository(folder / "repo", files)
    snapshots = Snapshots(workspace, folder / "data")
    cpu = cpu_seconds()
    print(f"first snapshot of {FILES} files: {timed(snapshots.take)[0]:.2f} s, {cpu_seconds() - cpu:.2f} s of CPU")
    time.sleep(1)  # git reads again whatever was written within a second of its index.
    status = ["git", "status", "--porcelain"]
    runs = []
    for number in range(9):
        (workspace.root / "package0/module0/file0.py").write_text(f"VALUE = {-number}\n")
        git_seconds, _ = timed(lambda: subprocess.run(status, cwd=workspace.root, capture_output=True, check=True))
        cpu = cpu_seconds()
        seconds, stall = asyncio.run(beside_an_event_loop(snapshots.take))
        runs.append((seconds, cpu_seconds() - cpu, seconds / git_seconds, stall * 1000))
    medians = map(statistics.median, zip(*runs, strict=True))
    print(
        "warm, median of 9: {:.2f} s, {:.2f} s of CPU, {:.1f} times git status, longest stall {:.0f} ms".format(
            *medians
        )
    )


def sandbox(folder, tracked=1000):
    """Times all that a run does besides its command, with the old and the new snapshot in turn."""
    files = {f"src/module{n // 50}/file{n}.js": f"exports.value = {n};\n" * 40 for n in range(int(tracked))}
    workspace = repository(folder / "repo", files | {".gitignore": "node_modules\n.env\n", ".env": "DB=test\n"})
    root = workspace.root
    for package in (root / f"node_modules/package{number}" for number in range(PACKAGES)):
        package.mkdir(parents=True)
        for number in range(PACKAGE_FILES):
            (package / f"{number}.js").write_bytes(os.urandom(PACKAGE_FILE_BYTES))
    snapshots = Snapshots(workspace, folder / "data")
    old = snapshots.take()
    (root / "src/module0/file0.js").write_text("exports.value = -1;\n")
    new = snapshots.take()
    command = ["cat", ".env", "src/module0/file0.js", "node_modules/package7/7.js"]

    def run(tree):
        with folder_for(workspace, folder / "data", lambda: None) as (kept, lock):
            box = Sandbox(snapshots, SandboxSettings(), folder / "data", kept, Limits(60, lock=lock))
            with box.open(tree) as view:
                done = view.run(command, view.root, os.environ)
        assert done.exit_code == 0 and ("value = -1" in done.output) == (tree == new.tree)

    size = PACKAGES * PACKAGE_FILES * PACKAGE_FILE_BYTES / 1e6
    print(f"{tracked} tracked files, and {size:.0f} MB in node_modules")
    seconds, protection = timed(lambda: protection_for(SandboxSettings()))
    print(f"choosing {protection.mechanism}, once for each Shunt process: {seconds * 1000:.0f} ms")
    print(f"first run, which checks the snapshot out: {timed(lambda: run(new.tree))[0] * 1000:.0f} ms")
    time.sleep(1)  # git reads again whatever was written within a second of its index.
    added, cpu = [], cpu_seconds()
    for number in range(RUNS):
        plain, _ = timed(lambda: subprocess.run(command, cwd=root, capture_output=True, check=True))
        added.append((timed(partial(run, (old, new)[number % 2].tree))[0] - plain) * 1000)
    print(f"added to a run, of {RUNS}: median {statistics.median(added):.0f} ms, least {min(added):.0f}", end=", ")
    print(f"most {max(added):.0f}; {(cpu_seconds() - cpu) / RUNS * 1000:.0f} ms of CPU")


def unittest_file(number, module="calc"):
    return (
        f"import unittest\nfrom {module} import VALUE\n\nclass Test(unittest.TestCase):\n"
        f"    def test_{number}(self):\n        self.assertEqual(VALUE, 1)\n"
    )


def deleting_source_files(count):
    files = {f"lib/part{n // 50}/file{n}.py": f"VALUE = {n}\n" for n in range(count)}
    return files | {"test_calc.py": unittest_file(0)}, dict.fromkeys(files), "no_regression"


def deleting_test_files(count):
    files = {f"test_{n}.py": unittest_file(n) for n in range(count)}
    return files | {"test_calc.py": unittest_file(0)}, dict.fromkeys(files), "no_regression"


def editing_source_files(count):
    files = {f"lib/part{n // 50}/file{n}.py": f"VALUE = {n}\n" for n in range(count)}
    return files | {"test_calc.py": unittest_file(0)}, dict.fromkeys(files, "VALUE = -1\n"), "no_regression"


def breaking_an_import_of_every_test_file(count):
    return {f"test_{n}.py": unittest_file(n) for n in range(count)}, {"calc.py": "RENAMED = 1\n"}, "broke"


def own_seconds(folder, scenario, count):
    """The CPU of Shunt's process alone, and the time that the verdict took."""
    files, change, reason = scenario(count)
    workspace = repository(folder / "repo", {"calc.py": "VALUE = 1\n"} | files)
    verifier = Verifier(workspace, CaptureSettings(), folder / "data")
    before = verifier.snapshots.take()
    for name, text in change.items():
        (workspace.root / name).write_text(text) if text else (workspace.root / name).unlink()
    own, started = time.process_time(), time.perf_counter()
    assessment = verifier.verify(before, verifier.snapshots.take())
    assert assessment.reason == reason, assessment
    return time.process_time() - own, time.perf_counter() - started


def scaling(folder, count=200):
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    for scenario in (
        deleting_source_files,
        editing_source_files,
        deleting_test_files,
        breaking_an_import_of_every_test_file,
    ):
        sizes = int(count), 10 * int(count)
        (small, _), (large, whole) = (own_seconds(folder / f"{scenario.__name__}{n}", scenario, n) for n in sizes)
        print(
            f"{scenario.__name__.replace('_', ' ')}, {sizes[0]} then {sizes[1]}: {small:.2f} and {large:.2f} s", end=" "
        )
        print(f"of Shunt's own CPU, {large / small:.1f} times; the larger took {whole:.1f} s in all")


def stop_hook(folder, count=10_000):
    """Through a real `shunt run`, with a scripted model, and a client in place of the agent."""
    for size in (0, int(count)):
        (root := folder / str(size)).mkdir()
        with ScriptedProvider() as provider, Shunt(root, provider) as shunt:
            provider.script = one_tool_call_a_prompt
            repo = calc_repo(shunt.cwd, {f"lib/part{n // 50}/file{n}.txt": f"{n}\n" for n in range(size)})
            pytest = partial(
                subprocess.run, [sys.executable, "-m", "pytest"], cwd=repo.root, capture_output=True, check=True
            )
            waits = {"plain pytest": [timed(pytest)[0] for _ in range(5)], "no edit": [], "green": [], "broke": []}
            with launched(shunt, "claude") as server:
                for number in range(5):
                    chat = Chat(server, repo, f"session{number}")
                    for name, code in (("green", CALC), ("no edit", None), ("broke", BROKEN_CALC)):
                        chat.hook("UserPromptSubmit", prompt="Change it.")
                        chat.turn({"calc.py": f"{code}# {number}\n"} if code else {})
                        seconds, answer = timed(partial(chat.hook, "Stop"))
                        assert (answer.get("decision") == "block") == (name == "broke"), answer
                        waits[name].append(seconds)
                    repo.write({"calc.py": CALC})
                server.finish()
        medians = (f"{name} {statistics.median(seconds):.2f} s" for name, seconds in waits.items())
        print(f"Stop hook with {size} more files, median of 5: {', '.join(medians)}")


def undo(folder, count=20_000):
    """The session edits a tenth of the files, and the user then edits a tenth of those, which undo has to merge."""
    lines = "".join(f"line {number}\n" for number in range(40))
    for size in (int(count) // 100, int(count) // 10, int(count)):
        (root := folder / str(size)).mkdir()
        names = [f"lib/part{n // 50}/file{n}.txt" for n in range(size)]
        with ScriptedProvider() as provider, Shunt(root, provider) as shunt:
            provider.script = one_tool_call_a_prompt
            repo = calc_repo(shunt.cwd, {name: f"{name}\n{lines}" for name in names})
            with launched(shunt, "claude") as server:
                Chat(server, repo, "s").turn({name: f"edited {name}\n{lines}" for name in names[::10]}).hook("Stop")
                server.finish()
            repo.write({name: f"edited {name}\n{lines}mine\n" for name in names[::100]})
            for command in ("diff", "undo"):
                before = cpu_seconds()
                seconds, done = timed(partial(shunt.run, command, "s"))
                assert done.returncode == 0, done.stderr
                print(f"shunt {command}, {size} files: {seconds:.2f} s, {cpu_seconds() - before:.2f} s of CPU")
            assert (repo.root / names[0]).read_text() == f"{names[0]}\n{lines}mine\n"


async def beside_an_event_loop(action):
    """Runs it in a thread, as the server does. Returns its time, and the longest that the loop was kept waiting."""
    task = asyncio.ensure_future(asyncio.to_thread(timed, action))
    longest = 0
    while not task.done():
        started = time.perf_counter()
        await asyncio.sleep(0.005)
        longest = max(longest, time.perf_counter() - started - 0.005)
    return task.result()[0], longest


if __name__ == "__main__":
    for part in (verdict, snapshot, sandbox, scaling, stop_hook, undo):
        if sys.argv[1:2] in ([], [part.__name__]):
            with TemporaryDirectory() as temporary:
                part(Path(temporary).resolve(), *sys.argv[2:])
