import json

import pytest

from shunt.errors import BadInput
from shunt.verify.arming import arm
from tests.support.configs import configured
from tests.support.repos import Repo, calc_repo


@pytest.fixture
def armed(tmp_path):
    def run(launch_dir, ask=None, agent="claude", repositories=None, **capture):
        config = configured(
            tmp_path, router=json.dumps({"router": {"capture": capture, "repositories": repositories or {}}})
        )
        return arm(config, agent=agent, launch_dir=launch_dir, ask=ask)

    return run


def test_the_layers_apply_in_order(armed, tmp_path):
    own, named, launch = (calc_repo(tmp_path / name).root for name in ("own", "named", "launch"))
    settings = {"work_dirs": {"Claude": str(own)}, "work_dir": "../named"}
    assert armed(launch, **settings).workspace.root == own
    second = armed(launch, agent="codex", **settings)
    assert (second.workspace.root, second.layer) == (named, f"work_dir (file {tmp_path}/config/router.yaml)")
    last = armed(launch / "tests")
    assert (last.armed, last.workspace.root, last.layer) == (True, launch, "launch directory")
    assert "-m pytest" in last.commands[0]
    assert last.commands[0] in last.summary


def test_a_launch_directory_that_cannot_arm_says_why(armed, tmp_path):
    assert "not in a git repository" in armed(tmp_path).summary
    plain = armed(Repo(tmp_path / "plain", {"a.py": ""}).root)
    assert (plain.armed, plain.workspace.root.name) == (False, "plain")
    assert "capture.command" in plain.summary
    assert "trust_launch_dir" in armed(calc_repo(tmp_path / "calc").root, trust_launch_dir=False).summary


@pytest.mark.parametrize(
    ("path", "cause"), [("gone", "not a folder"), (".", "not in a git"), ("plain", "No tests were found")]
)
def test_an_explicit_path_that_cannot_be_verified_is_an_error(armed, tmp_path, path, cause):
    Repo(tmp_path / "plain", {"a.py": ""})
    with pytest.raises(BadInput, match=cause):
        armed(tmp_path, work_dir=path)


def test_the_user_is_asked_once_for_each_command(armed, tmp_path):
    repo = calc_repo(tmp_path / "calc")
    questions = []

    def agree(question):
        questions.append(question)
        return True

    first = armed(repo.root, agree)
    assert first.armed
    assert armed(repo.root, agree).armed
    assert len(questions) == 1
    assert first.commands[0] in questions[0]
    assert "executes the repository's code" in questions[0]
    armed(repo.root, agree, command="make check")
    assert "make check" in questions[1]
    assert repo.git("status", "--porcelain", "--ignored") == ""


def test_a_refusal_holds_until_the_path_is_named(armed, tmp_path):
    root = calc_repo(tmp_path / "calc").root
    assert not armed(root, lambda _: False).armed
    assert not armed(root).armed
    assert armed(root, lambda _: False, work_dir=".").armed


def test_a_refusal_also_holds_in_a_subfolder_and_a_worktree(armed, tmp_path):
    repo = calc_repo(tmp_path / "calc")
    (repo.root / "docs").mkdir()
    repo.git("worktree", "add", str(tmp_path / "linked"))
    places = (repo.root / "docs", tmp_path / "linked")
    assert all(armed(place).armed for place in places)
    armed(repo.root, lambda _: False)
    assert not any(armed(place).armed for place in places)


def test_a_repositorys_own_settings_apply_to_it_alone(armed, tmp_path):
    shop, other = (calc_repo(tmp_path / name).root for name in ("shop", "other"))
    repositories = {str(shop): {"capture": {"command": "make check"}}}
    own = armed(shop, repositories=repositories)
    assert (own.commands, own.capture.command) == (["make check"], "make check")
    assert armed(other, repositories=repositories).capture.command is None
