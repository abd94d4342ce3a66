"""Times a team of simulated members on a real PostgreSQL.

    python -m benchmarks.team [--members 200] [--calls 10000000]

One member's year of scripted sessions is sent by a real sync. The server then copies it for each of the others, through
the same trigger. Half of everyone's sessions are in one repository, which is the one that is joined.
"""

import subprocess
import tempfile
import time
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from statistics import median

import click
import psycopg
from msgspec.structs import replace

from benchmarks.gateways.peers import GATEWAYS, UPSTREAM, Launch
from benchmarks.gateways.running import cpu_seconds, running
from benchmarks.gateways.workloads import WORKLOADS
from shunt.events import Decision
from shunt.ledger.store import Ledger
from shunt.ledger.team import connect, local
from shunt.ledger.team.sync import Sync
from shunt.runtime.team import SYNC_SECONDS
from tests.support import calibrations, ledgers
from tests.support.dashboards import dashboard
from tests.support.postgres import Postgres
from tests.support.provider import ScriptedProvider
from tests.support.teams import REMOTE, Team

CALLS_A_TURN = 40
CALLS_A_SESSION = 48
"""A little under the mean, as about one session in four is rescued."""
OTHER_REPOSITORIES = 20
_COPY = """INSERT INTO shunt.events (id, member, repository, agent, sums, lesson, calibration, place)
    SELECT (left(md5(%(member)s || session), 16) || event)::uuid, %(member)s,
        CASE WHEN session < '8' THEN repository ELSE %(other)s END, agent, sums, lesson, calibration, place
    FROM one_year"""
_ONE_YEAR = """CREATE TEMPORARY TABLE one_year AS
    SELECT left(hex, 16) AS session, right(hex, 16) AS event, repository, agent, sums, lesson, calibration,
        row_number() OVER (ORDER BY received_at, place) AS place
    FROM shunt.events, LATERAL replace(id::text, '-', '') AS hex"""


def show(what, figure):
    print(f"{what:<68}{figure}", flush=True)


def timed(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def server_cpu(team):
    return {process.pid: cpu_seconds(process) for process in team.server.processes()}


def fill(team, members, calls):
    first = team.member("first")
    first.work(*chain.from_iterable(ledgers.history(calls // members // CALLS_A_SESSION, days=365, calls=CALLS_A_TURN)))
    show("Sending one member's year", f"{timed(lambda: first.run('team', 'sync').check_returncode()):.1f} s")
    with psycopg.connect(team.owner.url, autocommit=True) as database:
        database.execute(_ONE_YEAR)
        for number in range(1, members):
            team.owner.do("team", "add", f"member-{number}")
            database.execute(_COPY, {"member": f"member-{number}", "other": f"other-{number % OTHER_REPOSITORIES}"})
        database.execute("VACUUM ANALYZE shunt.totals, shunt.paid, shunt.lessons")
        database.execute("ANALYZE shunt.events")
    team.owner.do("team", "budget", "--monthly", "1,000,000")
    team.owner.do("team", "budget", "--each-member", "--daily", "1,000,000")
    report = team.spend("member", "--all")
    size = team.sql("SELECT pg_size_pretty(pg_database_size(current_database()))")
    show(
        f"PostgreSQL {team.sql('SHOW server_version')}",
        f"{len(report['rows'])} members, {report['total']['calls']:,} calls, {size}",
    )


def join(team):
    member = team.member("new", share=False)
    member.clone(team.project)
    show("Joining", f"{timed(lambda: member.run('team', 'share').check_returncode()):.1f} s")
    show(
        "  what it learned from, and its ledger",
        f"{sum(member.verdicts().values()):,} verdicts, {member.ledger_path.stat().st_size / 1e6:.0f} MB",
    )
    return member


def read(member):
    with dashboard(member.box.environment) as site:
        site.text("/team")
        for days in (7, 30, 90):
            seconds = median(timed(lambda days=days: site.text(f"/team?days={days}")) for _ in range(5))
            show(f"The Team page, {days} days", f"{1000 * seconds:.0f} ms")
    for command in ("spend", "spend --team --by member", "spend --team --all", "team status", "team sync"):
        seconds = median(timed(lambda line=command: member.run(*line.split()).check_returncode()) for _ in range(3))
        show(f"shunt {command}", f"{1000 * seconds:.0f} ms")


def all_at_once(team, member, members, folder):
    """Every machine holds a connection, makes a call between each two syncs, and ends a session every tenth."""
    with Ledger(member.ledger_path) as ledger:
        [share] = local.shares(ledger)
    with ExitStack() as stack:
        machines = []
        for number in range(members):
            ledger = stack.enter_context(Ledger(folder / f"{number}.db"))
            local.add_share(ledger, replace(share, path=ledgers.REPOSITORY, sent=local.Mark()))
            ledger.append(*ledgers.session(f"s{number}")[:2])
            machines.append((ledger, Sync(ledger), stack.enter_context(connect(member.url))))
        for turn in range(6):
            if turn == 1:
                before = server_cpu(team)
            for number, (ledger, sync, line) in enumerate(machines):
                ending = [ledgers.verdict(f"s{number}", at=time.time())] * ((number + turn) % 10 == 0)
                ledger.append(ledgers.call(f"s{number}", at=time.time()), *ending)
                sync.run(line, report=False)
        cores = sum(cpu - before.get(pid, 0) for pid, cpu in server_cpu(team).items()) / (5 * SYNC_SECONDS)
    show(f"The database, while {members} machines each make a call every {SYNC_SECONDS:g} s", f"{cores:.2f} cores")


def lesson_delay(team, learner, repeats=5):
    teacher, delays = team.member("teacher"), []
    teacher.start()
    server = learner.start()

    def known():
        name = f"probe-{time.time()}"
        server.ask(session=name)
        return sum(each.verdicts for each in learner.await_events(Decision, session=name)[0].candidates)

    for number in range(repeats):
        time.sleep(number * SYNC_SECONDS / repeats)
        before, started = known(), time.perf_counter()
        teacher.work(
            *calibrations.run(f"new-{number}", "small", True), *calibrations.run(f"new-{number}", "large", True)
        )
        while known() < before + 2:
            time.sleep(0.2)
        delays.append(time.perf_counter() - started)
    show("From one member's calibration grade to another's decision", f"{min(delays):.1f} to {max(delays):.1f} s")


def cpu_per_turn(team, seconds):
    """Both run in a clone, and take sessions in turn. All of their CPU counts, until well after the last sync."""
    shunt = GATEWAYS["shunt"]

    def peer(url):
        def recipe(setting):
            arguments, environment = shunt.recipe(setting)
            subprocess.run(["git", "init", "-q"], cwd=setting.folder, check=True)
            subprocess.run(["git", "remote", "add", "origin", REMOTE], cwd=setting.folder, check=True)
            if url:
                environment["SHUNT_TEAM_URL"] = url
                share = [shunt.program, *arguments[:-3], "team", "share"]
                subprocess.run(
                    share, cwd=setting.folder, env=environment | {"PATH": "/usr/bin"}, check=True, capture_output=True
                )
            return Launch(arguments, environment)

        return shunt._replace(recipe=recipe)

    workload = WORKLOADS["turn"]
    with ExitStack() as stack:
        upstream = stack.enter_context(running(UPSTREAM, workload.upstream))
        urls = (None, team.owner.do("team", "add", "timed", "--json")["url"])
        both = [stack.enter_context(running(peer(url), workload.upstream, upstream)) for url in urls]
        clients = [stack.enter_context(each.client()) for each in both]
        time.sleep(SYNC_SECONDS)
        before, turns, deadline = [each.cpu_seconds() for each in both], 0, time.monotonic() + seconds
        while time.monotonic() < deadline:
            for client in clients:
                sent = [client.send(request).checked() for request in workload.session()]
            turns += len(sent)
        time.sleep(3 * SYNC_SECONDS)
        after = [each.cpu_seconds() for each in both]
        time.sleep(seconds / 2)
        idle = [1000 * (each.cpu_seconds() - cpu) / (seconds / 2) for each, cpu in zip(both, after, strict=True)]
        assert team.calls()["timed"] >= turns
    solo, in_team = (1000 * (end - start) / turns for start, end in zip(before, after, strict=True))
    show("CPU per 204 KB turn, alone and in the team", f"{solo:.2f} and {in_team:.2f} ms: {in_team / solo:.3f} times")
    show("CPU per idle second, alone and in the team", f"{idle[0]:.2f} and {idle[1]:.2f} ms")


@click.command(help=__doc__)
@click.option("--members", default=200)
@click.option("--calls", default=10_000_000)
@click.option("--seconds", default=40, help="For the CPU per turn.")
def main(members, calls, seconds):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        server = stack.enter_context(Postgres(f"max_connections={members + 20}", "max_wal_size=4GB"))
        team = stack.enter_context(Team(server, folder, stack.enter_context(ScriptedProvider())))
        team.owner.do("team", "init")
        fill(team, members, calls)
        member = join(team)
        read(member)
        cpu_per_turn(team, seconds)
        lesson_delay(team, member)
        member.sync()
        all_at_once(team, member, members, folder)


if __name__ == "__main__":
    main()
