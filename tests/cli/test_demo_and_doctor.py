from shunt import __version__
from tests.support.repos import calc_repo


def test_the_demo_says_it_is_scripted_and_shows_a_rescue_and_an_escalation(shunt):
    done = shunt.run("demo")
    steps = [
        " ".join(line.split()[1:3]).rstrip(":")
        for line in done.stdout.splitlines()
        if line.startswith(("     r", "     v"))
    ]
    small, fail, passes = "scripted-small (ladder)", "fail (broke)", "pass (no_regression)"

    assert (done.returncode, done.stderr, "scripted" in done.stdout.splitlines()[0]) == (0, "", True)
    assert steps == [
        *(small, passes),
        *(small, fail, fail, "scripted-large (rescue)", passes),
        *(small, fail, small, fail, "scripted-large (escalation)", passes),
    ]
    assert not shunt.data_dir.exists()


def test_doctor_shows_the_command_that_would_run_and_fails_on_a_bad_config(shunt):
    calc_repo(shunt.cwd)
    report = shunt.json("doctor")
    assert any("would run" in check["message"] and "pytest" in check["message"] for check in report["checks"])

    shunt.set_router(budget={"max_daily": 1})
    done = shunt.run("doctor")
    assert (done.returncode, "max_daily_usd" in done.stdout) == (1, True)


def test_version(shunt):
    assert shunt.run("--version").stdout == f"shunt {__version__}\n"
