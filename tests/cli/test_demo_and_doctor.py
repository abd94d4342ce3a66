from shunt import __version__
from tests.support.repos import calc_repo


def test_the_demo_says_it_is_scripted_and_shows_a_cheaper_route_a_cheap_start_and_a_rescue(shunt):
    done = shunt.run("demo")
    steps = [
        line.split(maxsplit=1)[1].partition(":")[0]
        for line in done.stdout.splitlines()
        if line.startswith(("     r", "     v"))
    ]
    small, fail, fixed = "scripted-small (planned)", "failed (broke a test)", "fixed"

    assert (done.returncode, done.stderr, "scripted" in done.stdout.splitlines()[0]) == (0, "", True)
    assert steps == [
        *("scripted-middle (planned)", "nothing broke"),
        *(small, fixed),
        *(small, fail, fail, "scripted-middle (rescue)", fixed),
    ]
    assert not shunt.data_dir.exists()


def test_doctor_shows_the_command_that_would_run_and_fails_on_a_bad_config(shunt):
    calc_repo(shunt.cwd)
    report = shunt.json("doctor")
    (shown,) = [check["message"] for check in report["checks"] if "-m pytest" in check["message"]]
    assert shown.startswith("command:")

    shunt.set_router(budget={"max_daily": 1})
    done = shunt.invoke("doctor")
    assert (done.returncode, "max_daily_usd" in done.stdout) == (1, True)


def test_version(shunt):
    assert shunt.run("--version").stdout == f"shunt {__version__}\n"


def test_a_misspelt_command_gets_the_nearest_name(shunt):
    done = shunt.run("explian")
    assert (done.returncode, "'explain'" in done.stderr) == (2, True)
