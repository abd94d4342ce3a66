import itertools
import logging
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from shunt.config.settings import SandboxSettings
from shunt.verify.assessment import NoVerdict
from shunt.verify.sandbox import process, supervisor
from shunt.verify.sandbox.plan import Plan
from shunt.verify.sandbox.process import Limits, Supervisor


@pytest.fixture
def run(tmp_path):
    def shell(script, limits=Limits(60)):  # noqa: B008
        (tmp_path / "scratch").mkdir(exist_ok=True)
        with Supervisor(limits) as supervised:
            supervised.set_up(Plan("none", str(tmp_path / "scratch")))
            return supervised.run(["sh", "-c", script], tmp_path, os.environ)

    return shell


def is_gone(pid_file):
    try:
        psutil.Process(int(pid_file.read_text())).wait(5)
    except psutil.NoSuchProcess:
        return True
    except psutil.TimeoutExpired as alive:
        return psutil.Process(alive.pid).status() == psutil.STATUS_ZOMBIE
    return True


def stop_once(path):
    stop = threading.Event()

    def watch():
        while not path.exists():
            time.sleep(0.01)
        stop.set()

    threading.Thread(target=watch, daemon=True).start()
    return Limits(60, stop)


def test_a_command_has_no_input_and_low_priority(run):
    done = run("cat; nice; exit 7")
    assert (done.exit_code, int(done.output)) == (7, min(os.nice(0) + 10, 19))


def test_a_stopped_runner_gets_to_tear_down_although_its_wrapper_exits_at_once(run, tmp_path):
    (tmp_path / "runner").write_text("trap 'sleep 0.3; echo bye; touch torn' INT; touch up; sleep 600")
    wrapper = f"""exec {sys.executable} -c "import os; os.spawnlp(os.P_WAIT, 'sh', 'sh', 'runner')" """
    with pytest.raises(NoVerdict, match="stopped"):
        run(wrapper, stop_once(tmp_path / "up"))
    assert (tmp_path / "torn").exists()


def test_a_command_that_ignores_the_signal_is_killed(run, tmp_path, monkeypatch):
    impatient = f"sys.modules[{supervisor.__name__!r}].GRACE_SECONDS = 0.2; main()"
    monkeypatch.setattr(process, "_START", process._START.removesuffix("main()") + impatient)
    with pytest.raises(NoVerdict):
        run("trap '' INT; echo $$ > pid; touch up; exec sleep 600", stop_once(tmp_path / "up"))
    assert is_gone(tmp_path / "pid")


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux hands a daemon to its grandparent.")
def test_watchers_and_daemons_do_not_outlive_the_run(run, tmp_path):
    run("sleep 600 & echo $! > watcher; setsid sh -c 'sleep 600 & echo $! > daemon'")
    assert is_gone(tmp_path / "watcher")
    assert is_gone(tmp_path / "daemon")


def test_endless_output_is_bounded_and_its_end_is_kept(run):
    done = run("yes | head -c 60000000; echo last words")
    assert done.cut
    assert len(done.output) < supervisor.HEAD_BYTES * 1.2
    assert done.output.endswith("last words\n")


def test_a_machine_that_slept_gives_no_verdict(run):
    with pytest.raises(NoVerdict, match="slept"):
        run("sleep 1", Limits(60, clock=itertools.count(0, 3600).__next__))


def test_a_run_near_its_timeout_warns(run, tmp_path, caplog):
    with caplog.at_level(logging.DEBUG, "shunt.verify"):
        run("true")
        run("sleep 1.5", Limits(2.1))
    assert [record.levelname for record in caplog.records] == ["DEBUG", "DEBUG", "WARNING"]


def test_one_repository_runs_one_suite_at_a_time(project, tmp_path):
    command = f"mkdir {tmp_path}/running && sleep 0.3 && rmdir {tmp_path}/running"
    sandbox = SandboxSettings(writable=(str(tmp_path),))
    first = project(command=command, sandbox=sandbox)
    first.repo.git("worktree", "add", "-q", str(tmp_path / "linked"))
    second = project(repo=first.repo, work_dir=tmp_path / "linked", command=command, sandbox=sandbox)
    with ThreadPoolExecutor(2) as pool:
        assert {verdict for verdict, _ in pool.map(lambda p: p.verdict(until_green=True), [first, second])} == {"pass"}
