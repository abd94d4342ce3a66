"""The tests that reach a change run first."""

import os
import sys
from pathlib import Path

import pytest

from shunt.verify import history, verifier
from shunt.verify.history import History
from shunt.verify.runners.go import GoTest
from shunt.verify.runners.jest import Jest
from shunt.verify.runners.likely_tests import likeliest
from shunt.verify.runners.suites import Suite
from tests.support.repos import BROKEN_CALC, CALC

CASE = "import unittest, shop\nclass T(unittest.TestCase):\n    def test_it(self):\n        assert shop.{}\n"
READ = "open('ra' + 'te.cfg').read()"
"""No clue leads from that file to the test."""
SHOP = {
    "shop.py": "import calc\ntotal = lambda: calc.add(2, 3)\nname = lambda: 'shop'\n",
    "tests/test_calc.py": None,
    "tests/test_basket.py": CASE.format("total() == 5"),
    "tests/test_sign.py": CASE.format("name()"),
}


def warmed(shop):
    assert shop.verdict({"calc.py": CALC + "\n"}) == ("pass", "no_regression")
    shop.begin()
    return shop


@pytest.fixture
def every_suite_is_slow(monkeypatch):
    monkeypatch.setattr(history, "QUICK_SUITE_SECONDS", 0)
    monkeypatch.setattr(verifier, "QUICK_SUITE_SECONDS", 0)


@pytest.mark.parametrize("settings", [{}, {"pytest.ini": None}], ids=["pytest", "unittest"])
def test_an_earlier_run_teaches_which_tests_call_a_function(project, every_suite_is_slow, settings):
    waits = {"tests/test_sign.py": CASE.format("name() and not __import__('time').sleep(0.05)")}
    shop = warmed(project(SHOP | waits | settings))
    assessment = shop.assess({"calc.py": BROKEN_CALC}, hurry=True)
    assert [step.partition(": ")[2] for step in shop.steps] == ["running 1 of the tests with the new code"]
    assert "test_basket" in assessment.broke[0]


def test_a_newer_python_learns_a_long_tests_last_calls_too(project, every_suite_is_slow, monkeypatch, tmp_path):
    folders = [Path(sys.executable).parent, *Path.home().glob(".pyenv/versions/3.1*/bin"), Path("/usr/bin")]
    newer = next((python for folder in folders for python in folder.glob("python3.1[2-9]")), None)
    (tmp_path / "python").symlink_to(newer or pytest.skip("needs Python 3.12 or later"))
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    long = CASE.format("name() and all(shop.name() for _ in range(200_000)) and shop.total() == 5")
    waits = CASE.format("name() and not __import__('time').sleep(0.5)")
    shop = warmed(project(SHOP | {"pytest.ini": None, "tests/test_basket.py": long, "tests/test_a.py": waits}))
    shop.assess({"calc.py": BROKEN_CALC}, hurry=True)
    assert shop.steps == ["unittest: running 1 of the tests with the new code"]


@pytest.mark.parametrize("settings", [{}, {"pytest.ini": None}], ids=["pytest", "unittest"])
def test_a_whole_run_ends_at_the_first_break_and_is_not_taken_for_whole(project, every_suite_is_slow, settings):
    reads = {f"tests/test_{name}.py": CASE.format(f"name() and {READ} == '1'") for name in ("basket", "sign")}
    shop = warmed(project(SHOP | settings | reads | {"rate.cfg": "1"}))
    shop.write({"rate.cfg": "2"})
    after = shop.snapshots.take()
    first = shop.assess(after=after, hurry=True)
    assert ["test_basket" in test for test in first.broke] == [True]
    assert "more may have broken" in first.detail
    shop.steps.clear()
    assert shop.assess(after=after, hurry=True).broke == first.broke
    assert shop.steps == []
    assert len(shop.assess(after=after).broke) == 2


def test_a_whole_run_is_made_again_if_the_failure_that_ended_it_vanishes_alone(project, every_suite_is_slow):
    tests = {
        "tests/test_a.py": CASE.format(f"__dict__.setdefault('seen', {READ})"),
        "tests/test_basket.py": CASE.format("__dict__.get('seen', '1') == '1'"),
        "tests/test_sign.py": CASE.format(f"name() and {READ} == '1'"),
    }
    shop = warmed(project(SHOP | tests | {"pytest.ini": None, "rate.cfg": "1"}, rerun_confirmations=1))
    assessment = shop.assess({"rate.cfg": "2"}, hurry=True)
    assert assessment.broke == ("test_sign.T.test_it",)
    assert shop.steps.count("unittest: running the new code") == 2


def test_a_slow_suite_does_not_start_once_another_has_a_break(project, every_suite_is_slow):
    web = {"web/setup.py": "", "web/shop.py": "name = str", "web/test_web.py": CASE.format("name(1)")}
    shop = warmed(project(SHOP | web | {"pytest.ini": None}))
    assert shop.verdict({"web/note.cfg": ""}) == ("pass", "no_regression")
    shop.begin()
    assessment = shop.assess({"shop.py": "def", "web/note.cfg": "1"}, hurry=True)
    assert assessment.reason == "broke"
    assert not [step for step in shop.steps if "web" in step]


def test_other_runners_go_by_names_imports_and_packages(tmp_path):
    for name, text in {"a.test.js": "import './money'", "money.test.js": "", "z.test.js": ""}.items():
        (tmp_path / name).write_text(text)
    tests = {f"{file.name}::{n}": (file.name, 1.0) for file in tmp_path.iterdir() for n in (1, 2)}
    known = History(200, tests | {"slow.test.js::1": ("slow.test.js", 194.0)})
    first = likeliest(Suite(Jest(), ""), known, {"src/money.js": []}, tmp_path, ())
    assert first == ["money.test.js::1", "money.test.js::2", "a.test.js::1", "a.test.js::2"]

    known = History(200, {f"example.com/m/{package}::TestIt": (None, 0.0) for package in ("db", "web", "cli")})
    assert likeliest(Suite(GoTest(), ""), known, {"web/routes.go": []}, tmp_path, ()) == ["example.com/m/web::TestIt"]


def test_tests_that_are_named_in_the_words_nearest_to_the_change_go_first(tmp_path):
    (tmp_path / "rules.go").write_text('report("unused-import")\n' + "\n" * 20 + 'report("long-line")\n')
    names = ("UnusedImport", "LongLine", "UnusedName")
    known = History(200, {f"example.com/m/{name}::Test{name}": (None, 1.0) for name in (*names, *range(99))})
    first = likeliest(Suite(GoTest(), ""), known, {"rules.go": [range(1, 2)]}, tmp_path, ())
    assert first == ["example.com/m/UnusedImport::TestUnusedImport", "example.com/m/LongLine::TestLongLine"]


def test_the_first_tests_fit_in_a_small_share_of_the_suite(tmp_path):
    known = History(1000, {f"money{n}.test.js::it": (f"money{n}.test.js", 1.0) for n in range(1000)})
    assert len(likeliest(Suite(Jest(), ""), known, {"money.js": []}, tmp_path, ())) == 30
