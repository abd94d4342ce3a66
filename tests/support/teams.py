"""A team on a real PostgreSQL. Each member has a home, a ledger and a clone of their own."""

import json
import os
import shutil
from contextlib import ExitStack, chdir, contextmanager
from pathlib import Path
from unittest.mock import patch

import msgspec
import psycopg
from click.testing import CliRunner

from shunt.cli.app import app
from shunt.config.load import load_config
from shunt.events import Decision, SessionOpened
from shunt.ledger.learned import Learner
from shunt.ledger.store import Ledger
from shunt.verify.origin import project_at
from tests.support import ledgers
from tests.support.repos import Repo, calc_repo
from tests.support.shunt import Shunt

REMOTE = "git@example.invalid:acme/shop.git"
OWNERS_PASSWORD = "the-owners-password"


class Member(Shunt):
    def join(self, url):
        self.url = url
        (self.config_dir / ".env").write_text(f"SHUNT_TEAM_URL={url}\n")

    @property
    def repository(self):
        return str(self.cwd.resolve() / ".git")

    def clone(self, project, remote=REMOTE, *options, folder=None):
        """Works there from now on. With no remote, the project's folder stays the origin."""
        self.cwd = folder or self.cwd
        project.git("clone", "-q", *options, project.root.as_uri(), str(self.cwd))
        repo = Repo(self.cwd)
        if remote:
            repo.git("remote", "set-url", "origin", remote)
        return repo

    @contextmanager
    def at_their_desk(self):
        with patch.dict(os.environ, self.box.environment, clear=True), chdir(self.cwd):
            yield

    def do(self, *arguments, status=0):
        """Runs `shunt` in this process, which is much quicker. An error comes back as its message."""
        with self.at_their_desk():
            done = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert done.exit_code == status, done.output
        return json.loads(done.stdout) if "--json" in arguments and not status else done.output

    def refused(self, *arguments):
        return self.do(*arguments, status=2)

    def work(self, *events, repository=None):
        """Writes made-up events as if they had happened in the member's clone."""
        with Ledger(self.ledger_path) as ledger:
            ledger.append(*(_moved(event, repository or self.repository) for event in events))

    def sync(self):
        return self.do("team", "sync", "--json")

    def router(self):
        with Ledger(self.ledger_path) as ledger:
            return Learner(ledger, load_config(environ=self.box.environment)).router

    def estimates(self):
        """By model, for the member's clone."""
        pool = load_config(environ=self.box.environment).custom_pool
        return {each.model: each for each in self.router().estimates(self.repository, pool)}

    def verdicts(self):
        return {name: each.repository_verdicts for name, each in self.estimates().items() if each.repository_verdicts}


class Team(ExitStack):
    def __init__(self, server, root, provider):
        super().__init__()
        self.server, self._root, self._provider = server, root, provider
        self.database, self._machines = "team", 0
        server.sql(f"CREATE ROLE owner LOGIN CREATEROLE PASSWORD '{OWNERS_PASSWORD}'")
        server.sql("CREATE DATABASE team OWNER owner")
        self.project = calc_repo(root / "project")
        self.owner = self.machine(f"postgresql://owner:{OWNERS_PASSWORD}@127.0.0.1:{server.port}/team")

    def drop(self):
        self.server.sql("DROP DATABASE team WITH (FORCE)")
        roles = self.server.sql("SELECT string_agg(quote_ident(rolname), ', ') FROM pg_roles WHERE oid >= 16384")
        self.server.sql(f"DROP ROLE {roles}")

    def machine(self, url):
        self._machines += 1
        (folder := self._root / f"machine-{self._machines}").mkdir()
        member = self.enter_context(Member(folder, self._provider))
        member.join(url)
        member.set_router(strategy="session_cascade")
        return member

    def member(self, name, *, share=True):
        member = self.machine(self.owner.do("team", "add", name, "--json")["url"])
        if share:
            member.clone(self.project)
            member.do("team", "share")
        return member

    def copy_of(self, member):
        """A new machine, to which the member has copied their data folder, with the clone at the same path."""
        other = self.machine(member.url)
        shutil.copytree(member.data_dir, other.data_dir)
        other.cwd = member.cwd
        return other

    def sql(self, statement):
        return self.server.sql(statement, self.database)

    def dump(self):
        return self.server.client("pg_dump", self.database).stdout

    def back_up(self):
        self.server.client("pg_dump", "-Fc", "-f", self._root / "backup", self.database)

    def restore(self):
        self.server.client("pg_restore", "--clean", "--single-transaction", "-d", self.database, self._root / "backup")

    def spend(self, by="member", *options):
        return self.owner.do("spend", "--team", "--by", by, "--json", *options)

    def calls(self):
        """By member."""
        return {name: row["calls"] for name, row in self.spend("member", "--all")["rows"].items()}


def connection_of(member):
    return psycopg.connect(member.url, autocommit=True)


def sessions(prefix, count, model="small", outcome="pass", **options):
    return [
        event for number in range(count) for event in ledgers.session(f"{prefix}{number}", model, outcome, **options)
    ]


def _moved(event, repository):
    if isinstance(event, SessionOpened):
        return msgspec.structs.replace(event, repository=repository, project=project_at(Path(repository)))
    if isinstance(event, Decision):
        return msgspec.structs.replace(event, context=msgspec.structs.replace(event.context, repository=repository))
    return event
