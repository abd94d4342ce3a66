"""Which runner a folder declares, and the command that it gets."""

import json
import os

import pytest

from shunt.verify.runners import RUNNERS
from shunt.verify.runners.base import Run
from tests.verify.runners.projects import BY_RUNNER, PROJECTS, write_files
from tests.verify.runners.toolchains import BY_NAME


def declared(folder, files):
    write_files(folder, files)
    return [runner.name for runner in RUNNERS if runner.declared_in(folder, list(files))]


def invocation(runner, folder, only=()):
    return BY_NAME[runner].invocation(Run(folder, folder, folder / "reports", {"PATH": str(folder)}, only))


def package(**scripts):
    return {"package.json": json.dumps({"scripts": {name.replace("_", ":"): text for name, text in scripts.items()}})}


def test_every_runner_has_a_sample_project():
    # test_project_commands.py and test_real_set_ups.py have the others.
    frameworks = [runner.name for runner in RUNNERS if not runner.is_last_resort]
    assert list(BY_RUNNER) == [name for name in frameworks if name not in ("django", "npm test")]


@pytest.mark.parametrize("project", PROJECTS, ids=lambda project: project.runner)
@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")], ids=["clean", "windows"])
def test_a_project_declares_its_own_runner_only(project, saved, tmp_path):
    assert declared(tmp_path, {name: saved(text) for name, text in project.files.items()}) == [project.runner]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (package(test="react-scripts test"), ["jest"]),
        (package(test="node --experimental-vm-modules node_modules/jest/bin/jest.js"), ["jest"]),
        (package(test="run-s lint test:*", lint="eslint .", test_a="c8 mocha", test_b="vitest"), ["vitest", "mocha"]),
        (package(test_unit="tsx --test"), ["node --test"]),
        (package(test='echo "Error: no test specified" && exit 1') | {"jest.config.js": ""}, ["jest"]),
        (package(test="npm test --workspaces") | {"jest.config.js": ""}, []),
        (package(test="pnpm -r unit", unit="jest"), []),
        (package(test="rimraf .cache/jest && ava"), ["npm test"]),
        (package(test="xo && c8 tape 'test/*.js' && codecov"), ["npm test"]),
        (package(test="node build.js && node test/run.js"), ["npm test"]),
        (package(test="node build.js && playwright test"), []),
        (package(test="jest && node test/esm.mjs"), ["jest", "npm test"]),
        (package(test="node test/setup.js && node --test test/ && node scripts/test-report.js"), ["node --test"]),
        (package(test="npm run covered", covered="c8 --100 -- npm run api", api="node test/index.js"), ["npm test"]),
        (package(test="node --run lint && node --run unit", lint="eslint .", unit="mocha"), ["mocha"]),
        (package(test='pnpm run "/^test:/"', test_lint="eslint .", test_a="vitest"), ["vitest"]),
        ({"package.json": '{"scripts": {"test": "ts-scripts test"}, "devDependencies": {"vitest": ""}}'}, ["vitest"]),
        (package(test="c8 twist tests/*.js"), ["npm test"]),
        (package(test="lerna run test"), []),
        (package(test="npm run test:e2e", test_e2e="jest"), []),
        (package(test="npm run a", a="npm run test"), []),
        (package(test="A=1 ; cross-env"), []),
        ({"package.json": "{"}, []),
        ({"package.json": '{"scripts": {"//": ["a note"], "test": "jest"}}'}, ["jest"]),
        ({"go.mod": "", "inner/go.mod": "", "inner/a_test.go": ""}, []),
        ({"spec/a_spec.rb": "require 'minitest/autorun'"}, ["minitest"]),
        ({"test/test.rb": "require 'minitest/autorun'"}, ["minitest"]),
        ({"test/spec_a.rb": "require 'minitest/autorun'"}, ["minitest"]),
        ({"test_a.py": "import unittest", "pyproject.toml": "[tool.ruff.lint.flake8-pytest-style]"}, ["unittest"]),
        ({"test.py": "class TestBase:\n  pass\nclass TestA(TestBase, unittest.TestCase):\n  pass"}, ["unittest"]),
        ({"test.py": "class TestPlain:\n  pass\nclass TestA(unittest.TestCase):\n  pass"}, ["pytest"]),
        ({"pom.xml": "", "build.gradle": "", "gradlew": "", ".github/workflows/ci.yml": "run: mvn test"}, ["maven"]),
        ({"pom.xml": "", "build.gradle": "", "gradlew": ""}, ["gradle"]),
        ({"CMakeLists.txt": "# enable_testing()"}, []),
        ({"App.csproj": "<Project/>"}, []),
        ({"App.sln": "", "tests/T.csproj": '<PackageReference Include="xunit"/>'}, ["dotnet test"]),
        ({"test/test_helper/bats-assert/test/a.bats": "", "test/bats/test/b.bats": ""}, []),
    ],
)
def test_detection(files, expected, tmp_path):
    assert declared(tmp_path, files) == expected


@pytest.mark.parametrize(
    ("scripts", "start"),
    [
        ({"test": "jest --bail 2 -u --watch --env=jsdom 'src/a b'"}, "jest --env=jsdom 'src/a b' --ci"),
        ({"test": "npx --yes jest@29 --outputFile out.json -i | tee log"}, "jest -i --ci"),
        ({"test": "cross-env TZ=UTC npm run unit -- -i", "unit": "jest"}, "cross-env TZ=UTC jest -i --ci"),
        ({"test": "npm ci && tsc --noEmit && eslint . && jest && codecov"}, "jest --ci"),
        ({"pretest": "yarn build", "build": "tsup --format cjs", "test": "jest"}, "tsup --format cjs && jest --ci"),
        ({"test": "npm run format && attw --pack && c8 --100 -r text jest", "format": "remark ."}, "jest --ci"),
        (
            {"test": "nyc -i ts-node/register --check-coverage yarn all", "all": "tsc && A=1 jest"},
            "tsc && A=1 nyc -i ts-node/register --check-coverage=false jest --ci",
        ),
        ({"test": "rm -r out || true; jest 2>&1"}, "rm -r out || true && jest --ci"),
    ],
)
def test_the_test_script_keeps_its_builds_and_options(scripts, start, tmp_path):
    write_files(tmp_path, package(**scripts))
    script = invocation("jest", tmp_path).argv[-1].removeprefix("unset npm_config_call; ")
    assert script.startswith(start)
    assert "tee" not in script and "codecov" not in script


@pytest.mark.parametrize(
    ("script", "command"),
    [
        ("tap -Rspec --bail test", "tap test --reporter=tap"),
        ("lab -a @hapi/code -t 100 -L -Y", "lab -a @hapi/code --reporter tap"),
    ],
)
def test_other_runners_print_tap_and_judge_only_the_tests(script, command, tmp_path):
    write_files(tmp_path, package(test=script))
    assert invocation("npm test", tmp_path).argv[-1].endswith(command)


@pytest.mark.parametrize(
    ("lockfile", "text", "manager"),
    [("package-lock.json", "", "npm"), ("pnpm-lock.yaml", "", "pnpm"), ("yarn.lock", "__metadata:\n", "yarn")],
)
def test_a_workspace_package_uses_the_package_manager_of_the_root(lockfile, text, manager, tmp_path):
    write_files(tmp_path, {lockfile: text, "a/pnpm": "", "a/pnpm.cmd": ""})
    (tmp_path / "a/pnpm").chmod(0o755)
    assert invocation("jest", tmp_path / "a").argv[0] == manager


@pytest.mark.skipif(os.name == "nt", reason="Windows has its own wrappers")
@pytest.mark.parametrize(("runner", "wrapper"), [("maven", "mvnw"), ("gradle", "gradlew")])
def test_a_wrapper_script_is_preferred(runner, wrapper, tmp_path):
    (tmp_path / wrapper).touch()
    assert invocation(runner, tmp_path).argv[:2] == ("sh", wrapper)
    (tmp_path / wrapper).chmod(0o755)
    assert invocation(runner, tmp_path).argv[0] == f"./{wrapper}"


@pytest.mark.parametrize("project", PROJECTS[2:], ids=lambda project: project.runner)
def test_what_cannot_be_selected_runs_the_whole_suite(project, tmp_path):
    project.write(tmp_path)
    whole = invocation(project.runner, tmp_path)
    assert invocation(project.runner, tmp_path, [project.adds]) != whole
    assert invocation(project.runner, tmp_path, [project.adds, ""]) == whole
    assert invocation(project.runner, tmp_path, [f"a.b{n}::c{n}" for n in range(2000)]) == whole


def test_a_namesake_is_selected_by_its_plain_name(tmp_path):
    assert invocation("cargo test", tmp_path, ["calc::adds [duplicate 2]"]).argv[-2:] == ("--exact", "adds")
