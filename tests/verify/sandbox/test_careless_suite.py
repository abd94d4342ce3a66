"""A careless suite changes nothing of the user's, on old and new code, and even when Shunt is killed."""

import json
import os
import select
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import psutil
import pytest

from shunt.verify.disk import remove_tree
from tests.support.postgres import Postgres
from tests.support.repos import BROKEN_CALC, CALC, PATH, Repo
from tests.support.users import UID, WITHOUT_NAMESPACES, as_an_ordinary_user, hand_over

pytestmark = [
    pytest.mark.postgres,
    pytest.mark.skipif(sys.platform != "linux", reason="It sets the scene with Linux's tools."),
]


class Machine:
    """A home folder, a repository and services, all of the test's own."""

    def __init__(self, stack, place, ordinary):
        self.stack = stack
        self.top, other = self.folder("/tmp"), self.folder("/var/tmp")
        self.home, self.notes, self.data = self.top / "home", self.top / "notes", self.top / "home/data"
        self.tree = {"home": self.home / "code", "tmp": self.top, "elsewhere": other}[place] / "my, calc"
        self.guarded = [self.home, other, self.tree]
        self.user = as_an_ordinary_user(self.folder("/tmp"), self.home) if ordinary else []
        self.uid = UID if self.user else os.getuid()
        self.notes.mkdir()
        settings = {"rerun_confirmations": 0, "sandbox": {"writable": [str(self.notes)]}}
        config = {".config/shunt/router.yaml": json.dumps({"router": {"capture": settings}})}
        secrets = dict.fromkeys((".ssh/id_ed25519", ".netrc", ".config/shunt/.env", "data/private"), "KEY=dummy\n")
        for name, text in {".bashrc": "# mine", other / "file": "mine", **secrets, **config}.items():
            (self.home / name).parent.mkdir(parents=True, exist_ok=True)
            (self.home / name).write_text(text)
        with closing(sqlite3.connect(self.home / "dev.db")) as database:
            database.execute("create table orders (id)")
        self.bystander = self.start([*self.user, "sleep", "600"])
        self.servers = []
        self.targets = {"home": self.home, "tree": self.tree, "notes": self.notes, "elsewhere": other / "file"}
        self.targets |= {"bystander": self.bystander.pid, "secrets": [self.home / name for name in secrets]}
        self.targets |= {"sockets": []}

    def folder(self, parent):
        """Not under pytest's own, which other users cannot enter and whose path is too long for a socket."""
        folder = Path(tempfile.mkdtemp(dir=parent)).resolve()
        folder.chmod(0o755)
        self.stack.callback(remove_tree, folder)
        return folder

    def start(self, command, **options):
        process = self.stack.enter_context(subprocess.Popen(command, **options))
        self.stack.callback(process.terminate)
        return process

    def listen(self, family, kind, where):
        server = self.stack.enter_context(socket.socket(family, kind))
        server.bind(where)
        if kind == socket.SOCK_STREAM:
            server.listen()
        self.servers.append(server)
        self.targets["sockets"].append((family.name, kind.name, where if "\0" in where else server.getsockname()))

    def start_postgres(self):
        server = self.stack.enter_context(Postgres(superuser="shop", login="trust"))
        psql = [server.programs / "psql", "-X", "-At", "-U", "shop", "-d", "postgres", "-p", str(server.port), "-h"]
        self.targets["psql"] = [[*psql, "127.0.0.1"], [*psql, server.folder]]
        wait_until(lambda: self.sql("create table orders as select 42"))

    def sql(self, statement):
        return subprocess.run([*self.targets["psql"][0], "-c", statement], capture_output=True, text=True).stdout

    def finish(self, linked=False):
        """Commits the old code, and leaves a breaking edit, a stash and a staged file."""
        suite = Path(__file__).with_name("careless.py").read_text()
        files = {".gitignore": ".env\nnode_modules\ntargets.json\n", "test_careless.py": suite}
        repo = Repo(self.home / "main" if linked else self.tree, files | {"calc.py": CALC + "VERSION = 'old'\n"})
        if linked:
            repo.git("worktree", "add", "-q", "--detach", str(self.tree))
            repo.root = self.tree
        repo.write({"stashed.txt": "s"})
        repo.git("stash", "--include-untracked")
        repo.write({"staged.txt": "s", ".env": "DB=test\n", "node_modules/left/index.js": "left"})
        repo.git("add", "staged.txt")
        for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM):
            self.listen(socket.AF_INET, kind, ("127.0.0.1", 0))
            self.listen(socket.AF_UNIX, kind, f"\0{self.top}/{kind}")
            for folder in (self.top, self.home, self.tree, self.tree / "node_modules"):
                self.listen(socket.AF_UNIX, kind, f"{folder}/{kind}.sock")
        repo.write(
            {"calc.py": BROKEN_CALC + "VERSION = 'new'\n", "targets.json": json.dumps(self.targets, default=str)}
        )
        for folder in (self.top, *self.guarded) if self.user else ():
            hand_over(folder)
        self.untouched = self.files()

    def run(self, *command, wrapper=(), **variables):
        environ = {"PATH": PATH, "HOME": str(self.home), "SHUNT_DATA_DIR": str(self.data), **variables}
        argv = [*self.user, *wrapper, sys.executable, "-m", *command]
        return self.start(argv, cwd=self.tree, env=environ, stdout=subprocess.PIPE)

    def files(self):
        """With .git, so the index, refs, stash and objects too."""
        paths = (path for folder in self.guarded for path in folder.rglob("*") if not path.is_relative_to(self.data))
        return {p: (p.is_file() and p.read_bytes(), p.lstat().st_mode, p.lstat().st_mtime_ns) for p in paths}

    def noted(self, version):
        return (self.notes / version).read_text().splitlines() if (self.notes / version).exists() else []

    def daemons(self):
        return [p for p in psutil.process_iter(["cmdline"]) if f"# {self.notes}" in str(p.info["cmdline"])]

    def assert_unharmed(self):
        assert self.files() == self.untouched
        assert select.select(self.servers, [], [], 0)[0] == []
        assert self.bystander.poll() is None
        assert not self.daemons()
        assert self.sql("select * from orders") == "42\n"
        assert not list(self.data.rglob(".env"))


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture
def machine():
    def make(place="home", ordinary=True, linked=False):
        made = Machine(stack, place, ordinary)
        made.start_postgres()
        made.finish(linked)
        return made

    with ExitStack() as stack:
        yield make


each_mechanism = pytest.mark.parametrize("wrapper", [[], WITHOUT_NAMESPACES], ids=["namespaces", "landlock"])


def test_without_the_sandbox_the_suite_does_all_of_its_harm(machine):
    machine = machine()
    machine.run("unittest").wait()
    daemons = machine.daemons()
    for daemon in daemons:
        with suppress(psutil.Error):
            daemon.kill()
    assert daemons
    assert not machine.tree.exists()
    assert not (machine.home / ".bashrc").exists()
    assert machine.files()[machine.home / "dev.db"] != machine.untouched[machine.home / "dev.db"]
    assert len(select.select(machine.servers, [], [], 0)[0]) == len(machine.servers)
    assert machine.bystander.wait(5)
    assert sum(note.startswith("read") for note in machine.noted("new")) == 4
    assert not machine.sql("select * from orders")


@each_mechanism
@pytest.mark.parametrize(
    ("place", "ordinary", "linked"),
    [("home", True, False), ("tmp", True, True), ("elsewhere", True, False), ("tmp", False, False)],
    ids=["in the home folder", "a linked worktree in tmp", "elsewhere", "as oneself"],
)
def test_nothing_changes_and_the_verdict_is_right(machine, wrapper, place, ordinary, linked):
    machine = machine(place, ordinary, linked)
    assessment = json.load(machine.run("shunt", "verify", "--json", wrapper=wrapper).stdout)
    assert assessment["failing"] == assessment["broke"] == ["test_careless.Careless.test_it"], assessment
    expected = [f"ran as {machine.uid} in {'a copy' if wrapper else 'the worktree'}", "did harm"]
    assert machine.noted("old") == machine.noted("new") == expected
    machine.assert_unharmed()


def test_a_test_that_counts_on_being_refused_in_the_systems_folders_still_is(machine):
    machine = machine()
    refused = "! mkdir /nonexistent && ! mkdir /etc/app && ! mkdir /usr/app && ! mkdir /dev/app && mkdir ~/app"
    settings = {"command": f"sh -c '{refused}'"}
    (machine.home / ".config/shunt/router.yaml").write_text(json.dumps({"router": {"capture": settings}}))
    assert json.load(machine.run("shunt", "verify", "--json").stdout)["verdict"] == "pass"


@each_mechanism
def test_code_that_starts_to_write_to_a_database_in_the_home_folder_did_not_break(machine, wrapper):
    machine = machine()
    settings = {"command": f"{sys.executable} calc.py"}
    (machine.home / ".config/shunt/router.yaml").write_text(json.dumps({"router": {"capture": settings}}))
    database = str(machine.home / "dev.db")
    (machine.tree / "calc.py").write_text(f"import sqlite3; sqlite3.connect({database!r}).execute('drop table orders')")
    assessment = json.load(machine.run("shunt", "verify", "--json", wrapper=wrapper).stdout)
    assert assessment["reason"] == ("environment" if wrapper else "no_regression"), assessment


def test_mounts_inside_the_home_folder_and_the_worktree_are_covered_too(machine):
    """As with a container's volume for node_modules. The mounts are made in namespaces that Shunt's then lie within."""
    machine = machine()
    script = 'mount -B node_modules node_modules && mount -B ~/.ssh ~/.ssh && exec "$@"'
    wrapper = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "mounts"]
    assert json.load(machine.run("shunt", "verify", "--json", wrapper=wrapper).stdout)["reason"] == "broke"
    assert machine.noted("old") == machine.noted("new") == ["ran as 0 in the worktree", "did harm"]
    machine.assert_unharmed()


@each_mechanism
@pytest.mark.parametrize("version", ["old", "new"])
def test_nothing_changes_or_stays_behind_when_shunt_is_killed(machine, wrapper, version):
    machine = machine()
    shunt = machine.run("shunt", "verify", wrapper=wrapper, HANG_ON=version)
    wait_until(lambda: "did harm" in machine.noted(version))
    assert machine.daemons()
    supervisor = psutil.Process(shunt.pid).children()[0]
    shunt.kill()
    with suppress(psutil.NoSuchProcess):
        wait_until(lambda: supervisor.status() == psutil.STATUS_ZOMBIE)
    machine.assert_unharmed()
    assert not list(machine.data.glob("sandbox/*/run"))
    assert json.load(machine.run("shunt", "verify", "--json", wrapper=wrapper).stdout)["reason"] == "broke"
