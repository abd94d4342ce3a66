import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest
from click.testing import CliRunner

from shunt.cli.app import app
from tests.support.dashboards import Site
from tests.support.ledgers import command, session, write

posix_only = pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")


@contextmanager
def running(**environ):
    arguments = [sys.executable, "-m", "shunt", "dashboard", "--no-open"]
    with subprocess.Popen(arguments, env=os.environ | environ, stdout=subprocess.PIPE, text=True) as process:
        try:
            greeting = process.stdout.readline()
            yield Site(re.search(r"http://127\.0\.0\.1:\d+", greeting)[0]), greeting
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0


@posix_only
def test_it_serves_with_no_proxy_and_keeps_the_token_out_of_its_output():
    write(*session())
    with running(SHUNT_TOKEN="canary-token") as (site, greeting):
        assert "canary-token" not in greeting
        assert site.fetch("/")[0] == 401
        assert "cart.py" in site.fetch("/", headers={"Cookie": "shunt_token=canary-token"})[2]
        assert site.fetch("/admin/sessions/s1/feedback", {"flag": "bad"}, {"X-Shunt-Token": "canary-token"})[0] == 200
    assert command("explain", "s1", "--json")["verdicts"][-1]["reason"] == "bad"


@posix_only
def test_started_by_an_agent_it_takes_no_feedback():
    write(*session())
    with running(CLAUDECODE="1") as (site, _):
        assert site.fetch("/admin/sessions/s1/feedback", {"flag": "good"})[0] == 403


def test_a_busy_port_names_the_next_step():
    with socket.create_server(("127.0.0.1", 0)) as busy:
        assert "--port" in command("dashboard", "--no-open", "--port", str(busy.getsockname()[1]), status=2)


@pytest.mark.parametrize(("typed", "offered"), [("shunt dash", "dashboard"), ("shunt spend --by re", "repository")])
def test_the_shell_completes_commands_and_values(typed, offered):
    environ = {"_SHUNT_COMPLETE": "bash_complete", "COMP_WORDS": typed, "COMP_CWORD": str(typed.count(" "))}
    assert CliRunner().invoke(app, env=environ, prog_name="shunt").output == f"plain,{offered}\n"
