"""Real git repositories with a small pytest suite."""

import os
import subprocess
import sys
from pathlib import Path

PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
"""A search path on which a repository finds pytest."""

CALC = "def add(a, b):\n    return a + b\n\n\ndef sub(a, b):\n    return a - b\n"
BROKEN_CALC = CALC.replace("a + b", "a * b")
TEST_ADD = "def test_add():\n    assert add(2, 3) == 5\n"
TEST_SUB = "def test_sub():\n    assert sub(5, 3) == 2\n"
TEST_CALC = f"from calc import add, sub\n\n\n{TEST_ADD}\n\n{TEST_SUB}"
CALC_FILES = {
    ".gitignore": "__pycache__/\n.env\n.venv/\n",
    "pytest.ini": "[pytest]\npythonpath = .\n",
    "calc.py": CALC,
    "tests/test_calc.py": TEST_CALC,
}


class Repo:
    def __init__(self, root, files=None):
        """Commits the files, if there are any."""
        self.root = Path(root).resolve()
        self.root.mkdir(parents=True, exist_ok=True)
        self.git("init", "-q", "-b", "main")
        if files:
            self.write(files)
            self.commit()

    def write(self, files):
        """None deletes a file."""
        for name, content in files.items():
            path = self.root / name
            if content is None:
                path.unlink()
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def commit(self, message="Change"):
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message)

    def git(self, *args, check=True, stdin=None):
        environ = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        environ |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", *args]
        done = subprocess.run(command, cwd=self.root, env=environ, input=stdin, capture_output=True, check=check)
        return done.stdout.decode().strip()


def calc_repo(root, files=None):
    """`calc.py` and two green tests, with `files` laid over them."""
    merged = {**CALC_FILES, **(files or {})}
    return Repo(root, {name: content for name, content in merged.items() if content is not None})
