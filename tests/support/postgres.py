"""A real PostgreSQL server on loopback, in a folder of its own."""

import os
import socket
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.sandbox import TOOLS
from tests.support.shunt import eventually
from tests.support.users import as_an_ordinary_user, hand_over

_PLACES = [os.environ.get("POSTGRES_BIN"), TOOLS / "postgres/bin", *Path("/usr/lib/postgresql").glob("*/bin")]


class Postgres:
    def __init__(self, *settings, superuser="postgres", login="scram-sha-256"):
        """Over TCP a role logs in as `login` says. The socket in `folder` trusts everyone."""
        self.programs = next((Path(each).resolve() for each in _PLACES if each and Path(each, "initdb").exists()), None)
        assert self.programs, "PostgreSQL is missing. Run scripts/install-postgres"
        # Directly under /tmp, since the server does not run as root, and a socket's path must be short.
        self._folders = [tempfile.TemporaryDirectory(dir="/tmp") for _ in range(2)]
        self.folder, mounts = (Path(each.name) for each in self._folders)
        hand_over(self.folder)
        self._as_owner = as_an_ordinary_user(mounts, self.folder)
        self._settings, self._superuser = settings, superuser
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.log = mounts / "log"
        methods = (f"--auth-host={login}", "--auth-local=trust")
        assert self._spawn("initdb", "-N", "-E", "UTF8", *methods, "-U", superuser, "db").wait() == 0
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.kill()
        for folder in self._folders:
            folder.cleanup()

    def start(self):
        options = [part for setting in self._settings for part in ("-c", setting)]
        self._process = self._spawn(
            "postgres", "-D", "db", "-h", "127.0.0.1", "-p", self.port, "-k", self.folder, *options
        )
        eventually(lambda: self.client("pg_isready", check=False).returncode == 0, 60)

    def processes(self):
        with suppress(psutil.NoSuchProcess):
            server = psutil.Process(self._process.pid)
            return [server, *server.children(recursive=True)]
        return []

    def signal(self, number):
        for process in (found := self.processes()):
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)
        return found

    def kill(self):
        """As `kill -9` on every one of its processes."""
        killed = self.signal(9)
        self._process.wait()
        eventually(lambda: not any(map(_is_alive, killed)))

    def client(self, program, *arguments, check=True):
        command = [self.programs / program, "-h", self.folder, "-p", self.port, "-U", self._superuser, *arguments]
        done = subprocess.run(list(map(str, command)), env={}, capture_output=True, text=True)
        assert done.returncode == 0 or not check, done.stderr
        return done

    def sql(self, statement, database="postgres"):
        return self.client("psql", "-X", "-At", "-d", database, "-c", statement).stdout.strip()

    def _spawn(self, program, *arguments):
        command = list(map(str, [*self._as_owner, self.programs / program, *arguments]))
        with self.log.open("a") as log:
            return subprocess.Popen(command, cwd=self.folder, env={"PATH": os.environ["PATH"]}, stdout=log, stderr=log)


def _is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
