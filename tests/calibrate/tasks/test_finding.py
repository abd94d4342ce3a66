import json
import shutil
from pathlib import Path

import msgspec
import pytest

from shunt.calibrate.commits import History
from shunt.calibrate.finder import find_tasks
from shunt.calibrate.task_list import lines
from shunt.calibrate.tasks import Commit, Proof, Unusable
from shunt.config.settings import SandboxSettings
from shunt.errors import BadInput
from shunt.verify.runners.cargo import CargoTest
from shunt.verify.runners.suites import Suite
from shunt.verify.runners.unittest import Unittest
from tests.calibrate.tasks.conftest import CALC, FIX, FIXED, MESSAGE, START, TEST_ADD, TESTS


def feature(name, padding=0, test="assertEqual(%s.value(), 1)"):
    module = name.replace("/", ".")
    return {
        f"{name}.py": "def value():\n    return 1\n" + "x = 0\n" * padding,
        f"test_{module.replace('.', '_')}.py": f"import unittest\nimport {module}\n\n\nclass T(unittest.TestCase):\n"
        f"    def test(self):\n        self.{test.replace('%s', module)}\n",
    }


@pytest.fixture
def without_test_runs(monkeypatch):
    """For the search's own rules. A commit's tests prove it, unless they are those of a module called `broken…`."""

    def prove(testing, starts, test_files):
        if any(path.startswith("test_broken") for path in test_files):
            raise Unusable("environment")
        return Proof((), ())

    monkeypatch.setattr("shunt.calibrate.finder.prove", prove)


def reasons(found):
    return {skipped.subject: skipped.reason for skipped in found}


def candidates(own, runner=None, taken=()):
    found = list(History(own.repo.root, [Suite(runner or Unittest(), "")]).candidates(taken))
    return {each.subject: getattr(each, "reason", "candidate") for each in found}


def contents(root):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in root.rglob("*") if path.is_file()}


def test_a_fix_becomes_a_task_and_the_rest_are_skipped_with_their_reasons(project):
    own = project()
    fix = own.commit(FIX, MESSAGE)
    own.commit({"calc.py": FIXED + "\n", "test_calc.py": FIX["test_calc.py"] + "\n"}, "Tidy")
    own.commit(feature("remote") | {"remote.py": "import not_installed\n"}, "Needs a package")
    own.repo.write({"calc.py": "unfinished(", "notes.py": "x"})
    own.repo.git("add", "notes.py")
    before = contents(own.repo.root)

    found = own.find()

    (task,) = found.tasks
    assert (task.commit, task.statement, task.stated_by) == (fix, MESSAGE, "message")
    assert [test.rpartition(".")[2].rpartition(":")[2] for test in task.tests] == ["test_half"]
    assert reasons(found.skipped) == {"Tidy": "passes_before", "Needs a package": "environment", "Change": "not_a_task"}
    assert "No module named 'not_installed'" in "\n".join(lines(found))
    assert json.loads(msgspec.json.encode(found))["tasks"][0]["commit"] == fix
    assert contents(own.repo.root) == before

    again = own.find()
    assert (again.tasks, reasons(again.skipped), own.steps) == (found.tasks, reasons(found.skipped), [])


def test_commits_that_cannot_be_tasks_are_told_without_a_test_run(project):
    own = project()
    own.commit({"README.md": "Hello"}, "Docs")
    own.commit({"calc.py": FIXED}, "Untested")
    own.commit({"test_calc.py": TESTS + "\n" + TEST_ADD}, "Only tests")
    own.commit(feature("huge", 500), "Huge")
    own.commit(feature("back"), 'Revert "Remove back"')
    own.commit(feature("version"), "Release 1.2.0")
    own.commit(feature("naïve * name"), "Version checks are stricter")
    own.commit({}, "Empty")
    assert candidates(own) == {
        **{"Docs": "no_code", "Untested": "no_tests", "Only tests": "no_code", "Huge": "too_large", "Empty": "no_code"},
        **dict.fromkeys(['Revert "Remove back"', "Release 1.2.0", "Change"], "not_a_task"),
        "Version checks are stricter": "candidate",
    }


def test_tests_inside_a_rust_file_count_as_tests(project):
    own = project({"src/lib.rs": "fn a() {}\n"})
    own.commit({"src/lib.rs": "fn b() {}\n"}, "Untested")
    own.commit({"src/lib.rs": "fn c() {}\n#[cfg(test)]\nmod tests {\n#[test]\nfn t() {}\n}\n"}, "Tested")
    assert candidates(own, CargoTest()) == {"Tested": "candidate", "Untested": "no_tests", "Change": "not_a_task"}


def test_a_merged_branch_is_one_task_and_one_that_is_too_large_is_taken_commit_by_commit(project):
    own = project()
    for branch, commits in {
        "small": {"Code": {"calc.py": FIXED}, "Tests": {"test_calc.py": FIX["test_calc.py"]}},
        "large": {"One": feature("one", 300), "Two": feature("two", 300)},
    }.items():
        own.repo.git("checkout", "-q", "-b", branch)
        for message, files in commits.items():
            own.commit(files, message)
        own.repo.git("checkout", "-q", "main")
        own.repo.git("merge", "--no-ff", branch, "-m", f"Merge pull request #1 from a/{branch}\n\nThe {branch} branch")
    assert candidates(own) == {"Change": "not_a_task"} | dict.fromkeys(["One", "Two", "The small branch"], "candidate")
    assert "The small branch" not in candidates(own, taken=[own.repo.git("rev-parse", "small")])


def test_tasks_are_spread_out_survive_an_interruption_and_stay_the_same_when_history_grows(project, request):
    own = project()
    large = own.commit(feature("billing", 100), "Large")
    own.commit(feature("shop/items/a"), "A")
    newest = own.commit(feature("shop/items/b"), "B")
    repository = own.open()
    with pytest.raises(KeyboardInterrupt):
        find_tasks(repository, 2, lambda step: "Large" in step and repository.stop.set())
    request.getfixturevalue("without_test_runs")
    assert [task.commit for task in own.find(2).tasks] == [newest, large]
    assert [step.split()[-1] for step in own.steps] == ["Large"]
    own.commit(FIX)
    assert [task.commit for task in own.find(2).tasks] == [newest, large]
    assert own.steps == []


@pytest.mark.usefixtures("without_test_runs")
def test_a_search_that_gets_nowhere_ends_and_is_not_taken_up_again(project, monkeypatch):
    monkeypatch.setattr("shunt.calibrate.finder._GIVE_UP_AFTER", 1)
    own = project()
    own.commit(feature("older"))
    own.commit(feature("broken"))
    own.commit(FIX)
    first, second = own.find(), own.find()
    assert (len(first.tasks), first.tested, len(second.tasks), second.tested) == (1, 2, 1, 0)
    assert "unusable commits in a row" in second.note


@pytest.mark.usefixtures("without_test_runs")
def test_old_commits_that_no_longer_run_do_not_crowd_out_a_newer_one(project, monkeypatch):
    monkeypatch.setattr("shunt.calibrate.finder._GIVE_UP_AFTER", 3)
    own = project()
    for name in ("a", "b", "c"):
        own.commit(feature(f"broken_{name}"), name)
    own.commit(feature("shop/items/a"), "A")
    own.commit(feature("shop/items/b"), "B")
    assert [task.subject for task in own.find(2).tasks] == ["B", "A"]


def test_a_test_that_fails_only_once_makes_no_task(project, tmp_path):
    (marks := tmp_path / "marks").mkdir()
    own = project()
    count = f"len(__import__('os').listdir({str(marks)!r}))"
    test = f"assertNotEqual((open({str(marks)!r} + '/' + str({count}), 'w').close(), {count})[1], 2)"
    own.commit({"calc.py": FIXED, "test_luck.py": feature("calc", test=test)["test_calc.py"]}, "Luck")
    assert reasons(own.find(sandbox=SandboxSettings(writable=(str(marks),))).skipped)["Luck"] == "flaky"


def test_commits_are_tried_again_once_the_tests_can_run(project):
    own = project(START | {".gitignore": "needed.py\n", "calc.py": "import needed\n" + CALC})
    own.commit(FIX | {"calc.py": "import needed\n" + FIXED})
    assert "The tests do not pass here" in own.find().note
    own.repo.write({"needed.py": ""})
    assert len(own.find().tasks) == 1


@pytest.mark.parametrize(
    ("option", "advice"),
    [("--depth=1", "git fetch --deepen"), ("--filter=blob:none", "--refetch"), ("--filter=tree:0", "--refetch")],
)
def test_a_clone_without_history_says_how_to_get_it_and_fetches_nothing(project, tmp_path, option, advice):
    own = project()
    own.commit(FIX)
    own.repo.git("config", "uploadpack.allowFilter", "true")
    own.repo.git("clone", "-q", option, own.repo.root.as_uri(), clone := tmp_path / "clone")
    before = contents(clone)
    found = own.find(root=clone)
    assert (found.tasks, contents(clone)) == ([], before)
    assert advice in found.note
    own.repo.git("-C", clone, *found.note.partition("run: git ")[2].split())
    assert isinstance(next(History(clone, [Suite(Unittest(), "")]).candidates()), Commit)


def test_a_history_with_no_usable_commit_says_what_one_is(project):
    found = project().find()
    assert found.tasks == []
    assert "No task was found. A task is a commit that changes both code and tests" in list(lines(found))[-1]


@pytest.mark.parametrize(("files", "message"), [(None, "has no commits"), ({"a.txt": ""}, "No test suite was found")])
def test_a_repository_with_no_commits_or_no_tests_is_an_error(project, files, message):
    with pytest.raises(BadInput, match=message):
        project(files).find()


@pytest.mark.usefixtures("without_test_runs")
def test_users_edit_switch_off_and_delete_tasks_and_a_second_run_respects_it(project):
    own = project()
    own.commit(FIX, MESSAGE)
    found = own.find()
    (first,) = found.tasks
    file, text = Path(first.file), Path(first.file).read_text()
    assert own.data_dir in file.parents

    def saved(content):
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return [(task.statement, task.stated_by, task.digest == first.digest) for task in own.find().tasks]

    assert saved("\ufeff" + text.replace("\n", "\r\n")) == [(MESSAGE, "message", True)]
    assert saved(text.replace("cent", "penny")) == [(MESSAGE.replace("cent", "penny"), "user", False)]
    assert saved("Mine.\n\n---\n\nuse: the docs\n") == [("Mine.\n\n---\n\nuse: the docs", "user", False)]
    assert saved("") == [(None, None, False)]
    assert saved(text.replace("true", "No  # too vague")) == []
    for broken, message in {
        text.replace("true", "maybe"): "Write `use: true`",
        text.replace("use:", "used:"): "has 'used'",
        text.replace("use: true", "use: false\nuse: true"): "twice",
        text.replace("use: true", "use:false"): "not a list",
        text.replace("true\n---", "false"): "incomplete",
        text.replace("---\n", "", 1): "incomplete",
        text.encode("utf-16"): "not UTF-8",
        text.encode("utf-16-le"): "not UTF-8",
    }.items():
        with pytest.raises(BadInput, match=message):
            saved(broken)
    file.unlink()
    assert reasons(own.find().skipped)[first.subject] == "switched_off"
    shutil.rmtree(found.folder)
    assert own.find().tasks == [first]
    own.repo.git("commit", "--amend", "-qm", "Mended")  # Now the stored task is not in the history.
    assert [task.subject for task in own.find().tasks] == ["Mended"]
