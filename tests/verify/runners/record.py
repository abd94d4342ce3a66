"""What the real runners wrote, kept so that the readers can be tested without them.

Record again with `python -m tests.verify.runners.record [RUNNER...]`, after scripts/install-runners.
"""

import json
import re
import socket
import sys
import tempfile
from pathlib import Path

from shunt.verify.runners.base import Run
from shunt.verify.runners.reporter import REPORTERS
from tests.verify.runners.projects import PROJECTS, UNCOMPILABLE, WRONG, write_files
from tests.verify.runners.toolchains import BY_NAME, TOOLS, environment, execute, set_up

RECORDED = [project for project in PROJECTS if project.group != "python"]
_FOLDER = Path(__file__).parent / "recordings"
_ROOT = "@ROOT@"


def recording(runner, state):
    return json.loads(_path(runner).read_text(encoding="utf-8"))[state]


def replay(recorded, root):
    """Lay the recorded files out under `root`."""
    run = Run(root / "project", root / "project", root / "reports", {})
    write_files(root, {name: text.replace(_ROOT, root.as_posix()) for name, text in recorded["files"].items()})
    run.reports.mkdir(parents=True, exist_ok=True)
    return run, recorded["output"].replace(_ROOT, root.as_posix())


def _path(runner):
    return _FOLDER / f"{runner.split()[0]}.json"


def _record(project, expression):
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        run = Run(root / "project", root / "project", root / "reports", environment())
        set_up(project, run.folder, expression)
        run.reports.mkdir()
        output, exit_code = execute(BY_NAME[project.runner], run)
        reports = [*run.reports.glob("*.*"), *root.glob("**/TEST-*.xml")]
        files = {_scrub(path.relative_to(root).as_posix(), root): _scrub(path.read_text(), root) for path in reports}
        files.pop("reports/phpunit.xml", None)
        return {"exit_code": exit_code, "output": _scrub(output, root), "files": files}


def _scrub(text, root):
    for real, stand_in in ((root, _ROOT), (TOOLS, "/tools"), (REPORTERS, "/reporters"), (Path.home(), "/home/user")):
        text = text.replace(str(real), stand_in)
    text = re.sub(r"(?s)<properties>.*?</properties>", "<properties/>", text)
    text = re.sub(r"(?:\\n    |\n\t|\n    )at (?:(?!\\n)[^\n\"<])*", "", text)  # Stack frames.
    return re.sub(rf"(?<![A-Za-z/]){re.escape(socket.gethostname())}(?![A-Za-z])", "host", text)


if __name__ == "__main__":
    for project in RECORDED:
        if project.runner in sys.argv[1:] or not sys.argv[1:]:
            states = {"wrong": _record(project, WRONG), "uncompilable": _record(project, UNCOMPILABLE)}
            _path(project.runner).write_text(json.dumps(states, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
