"""A checkout, its description, and the trees that its cases are made of."""

import fcntl
import hashlib
import os
import re
import subprocess
import tomllib
from contextlib import contextmanager
from uuid import uuid4

import click
import msgspec
from msgspec import Struct

from benchmarks.repositories.process import Finished, run


class Description(Struct, forbid_unknown_fields=True):
    source: str
    about: str
    test: str
    test_code: str
    env: dict[str, str]
    build: str = "true"
    passed: str | None = None
    failed: str | None = None
    inline_tests: str | None = None
    checks: list[str] = []
    slow: bool = False
    merged: list[str] = []
    unfixed: list[str] = []
    reverted: list[str] = []


class Case(Struct):
    kind: str
    name: str
    base: str
    """The commit that HEAD is on."""
    tree: str
    """What the worktree holds."""


class Checkout:
    def __init__(self, description_file):
        try:
            self.description = msgspec.convert(tomllib.loads(description_file.read_text()), Description)
        except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
            raise click.ClickException(f"{description_file}: {error}") from None
        self.name, self.root = description_file.stem, description_file.with_suffix("")
        if not (self.root / ".git").is_dir():
            raise click.ClickException(f"{self.root} is not a git checkout.")
        self.state = self.root.parent / ".state" / self.name
        (self.state / "home").mkdir(parents=True, exist_ok=True)
        self.environ = self.description.env | {"HOME": str(self.state / "home")}
        self._script = f"exec 2>&1; ({self.description.build}) && ({self.description.test})"
        self._timed = {}

    def git(self, *arguments, stdin=b"", scratch_index=False):
        index = {"GIT_INDEX_FILE": str(self.state / "index")} if scratch_index else {}
        environ = {"PATH": os.environ["PATH"]} | index
        done = subprocess.run(["git", *arguments], cwd=self.root, env=environ, input=stdin, capture_output=True)
        if done.returncode:
            raise click.ClickException(f"{self.name}: git {' '.join(arguments)}: {done.stderr.decode().strip()}")
        return done.stdout

    def id(self, revision):
        return self.git("rev-parse", "--verify", revision).decode().strip()

    @contextmanager
    def borrowed(self):
        """Lock the checkout, and afterwards put it back on the commit where it was first found."""
        with (self.state / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            # On disk, so that the next run repairs what a killed one left.
            start = self.state / "start"
            if not start.exists():
                start.write_text(self.id("HEAD"))
            self.start = start.read_text()
            try:
                yield
            finally:
                self.place(self.start)
                self.build()

    def cases(self):
        for commit in self.description.merged:
            yield Case("merged", f"merged:{commit}", self.id(f"{commit}^"), self.id(f"{commit}^{{tree}}"))
        for commit in self.description.unfixed:
            yield Case("unfixed", f"unfixed:{commit}", self.id(f"{commit}^"), self.mix(f"{commit}^", commit))
        for entry in self.description.reverted:
            commit, _, later = entry.partition("@")
            base = self.start if later == "HEAD" else self.id(later or commit)
            undo = self.git("diff", "--binary", commit, self.mix(f"{commit}^", commit))
            self.git("read-tree", base, scratch_index=True)
            self.git("apply", "--cached", stdin=undo, scratch_index=True)
            yield Case("reverted", f"reverted:{entry}", base, self._written_tree())

    def mix(self, source, tests):
        """The tree that has the test code of one revision, and everything else of another."""
        self.git("read-tree", source, scratch_index=True)
        fields = self.git("diff", "--raw", "-z", "--no-renames", "--no-abbrev", source, tests).decode().split("\0")
        entries = []
        for change, path in zip(fields[::2], fields[1::2], strict=False):
            _, mode, source_blob, blob, status = change.split()
            if re.search(self.description.test_code, path):
                entries.append(f"{mode} {blob}\t{path}\0")
            elif self.description.inline_tests and status == "M":
                entries.append(f"{mode} {self._spliced(source_blob, blob)}\t{path}\0")
        self.git("update-index", "-z", "--index-info", stdin="".join(entries).encode(), scratch_index=True)
        return self._written_tree()

    def _spliced(self, source_blob, tests_blob):
        marker = self.description.inline_tests.encode()
        code, _, _ = self.git("cat-file", "blob", source_blob).partition(marker)
        _, *tests = self.git("cat-file", "blob", tests_blob).partition(marker)
        return self.git("hash-object", "-w", "--stdin", stdin=b"".join([code, *tests])).decode().strip()

    def _written_tree(self):
        return self.git("write-tree", scratch_index=True).decode().strip()

    def place(self, commit):
        self.git("checkout", "--quiet", "--force", "--detach", commit)
        self.git("clean", "--quiet", "--force", "-d")

    def edit(self, tree):
        """Make the worktree hold `tree`, with nothing staged."""
        self.git("read-tree", "--reset", "-u", tree)
        self.git("reset", "--quiet")

    def change(self, base, tree):
        """Leave things as an agent would: the old tree built, and the change made and never compiled."""
        self.place(base)
        self.build()
        self.edit(tree)
        # Go's cache goes by content, and has seen this tree when its truth was worked out.
        for path in self.changed(base, tree, "AM"):
            if path.endswith(".go") and "testdata/" not in path:
                with (self.root / path).open("a") as file:
                    file.write(f"\n// {uuid4()}\n")

    def changed(self, base, tree, kinds):
        return self.git("diff", "--name-only", "-z", f"--diff-filter={kinds}", base, tree).decode().split("\0")[:-1]

    def build(self):
        return run(["sh", "-c", self.description.build], self.root, self.environ)

    def tested(self, base, tree):
        """What the project's own commands make of a tree."""
        key = hashlib.sha256(msgspec.json.encode([self._script, self.description.env])).hexdigest()[:8]
        kept = self.state / f"{self.id(f'{tree}^{{tree}}')}-{key}.json"
        if not kept.exists():
            self.place(base)
            self.edit(tree)
            kept.write_bytes(msgspec.json.encode(run(["sh", "-c", self._script], self.root, self.environ)))
        return msgspec.json.decode(kept.read_bytes(), type=Finished)

    def timed(self, base, tree):
        """A plain run made now, since the same work takes more CPU on a busy machine. A slow suite is timed once."""
        if not (self.description.slow and (base, tree) in self._timed):
            if not self.description.slow:  # The caches then hold the old tree, not whichever ran last.
                self.place(base)
                run(["sh", "-c", self._script], self.root, self.environ)
            self.change(base, tree)
            self._timed[base, tree] = run(["sh", "-c", self._script], self.root, self.environ)
        return self._timed[base, tree]
