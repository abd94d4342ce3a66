"""`shunt run` around a stand-in program, so that a test can play the agent's part step by step."""

import json
import os
import pty
import subprocess
import sys
from contextlib import contextmanager

from tests.support.shunt import Server, eventually

STAND_IN = """#!{python} -IS
import json, os, pathlib, sys
if sys.argv[1:] == ["login", "status"]:
    sys.exit(1)
files = {{arg: pathlib.Path(arg).read_text() for arg in sys.argv[1:] if arg.endswith(".json")}}
draft = pathlib.Path({report!r} + ".draft")
draft.write_text(json.dumps({{"args": sys.argv[1:], "env": dict(os.environ), "files": files}}))
draft.rename({report!r})
sys.exit({status})
"""


def _install_stand_in(shunt, status):
    """Gives the file in which it reports how it was started, and a PATH on which it is every agent."""
    folder = shunt.box.home / f"stand-in-{os.urandom(4).hex()}"
    folder.mkdir()
    report = folder / "report"
    for name in ("claude", "codex", "copilot", "qwen", "opencode", "aider"):
        (folder / name).write_text(STAND_IN.format(python=sys.executable, report=str(report), status=status))
        (folder / name).chmod(0o755)
    return report, f"{folder}{os.pathsep}{shunt.box.environment['PATH']}"


def given_to(shunt, *args, **environment):
    """How an agent that ends at once was started: its `args`, `env` and `files`, and what Shunt `said`."""
    report, path = _install_stand_in(shunt, 0)
    done = shunt.invoke("run", *args, **environment, PATH=path)
    assert done.returncode == 0, done.stderr
    return json.loads(report.read_text()) | {"said": done.stderr}


def why_not_started(shunt, *args, **environment):
    report, path = _install_stand_in(shunt, 0)
    done = shunt.invoke("run", *args, **environment, PATH=path)
    assert (done.returncode, report.exists()) == (2, False)
    return done.stderr


@contextmanager
def launched(shunt, *args, at_terminal=False, **environment):
    """Yields the private proxy. Its `finish(status)` ends the stand-in and gives Shunt's exit status and words."""
    report, environment["PATH"] = _install_stand_in(shunt, "int(input())")
    keyboard, screen = pty.openpty() if at_terminal else reversed(os.pipe())
    process = shunt.spawn(
        "run",
        *args,
        environment=environment,
        stdin=screen,
        stdout=screen if at_terminal else subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    )
    try:
        eventually(lambda: report.exists() or process.poll() is not None)
        assert report.exists(), process.stderr.read()
        given = json.loads(report.read_text())
        server = Server(given["env"]["SHUNT_LAUNCH_URL"], process)
        server.headers = {"X-Shunt-Token": given["env"]["SHUNT_LAUNCH_TOKEN"]}
        server.given = given

        def finish(status=0):
            os.write(keyboard, b"%d\n" % status)
            return process.wait(60), process.stderr.read()

        server.finish = finish
        yield server
    finally:
        os.close(keyboard)
        os.close(screen)
