"""Real runners when things go wrong around the tests: crashes, failed hooks, stale builds, workspaces."""

import json
import os
import shutil
import subprocess

import pytest

from tests.verify.runners.projects import BY_RUNNER, WRONG, write_files
from tests.verify.runners.toolchains import environment, install_modules, require, run_suite, set_up, statuses

pytestmark = pytest.mark.runners

NODE = "const { describe, it, before } = require('node:test');\n"
VITEST = "import { describe, it, beforeAll as before } from 'vitest';\n"
JAVASCRIPT = {"jest": "const before = beforeAll;\n", "vitest": VITEST, "mocha": "", "node --test": NODE}


def run_with(runner, folder, files):
    set_up(BY_RUNNER[runner], folder)
    write_files(folder, files)
    return run_suite(runner, folder)


def is_red(report, test):
    """Failed, or hidden by a load error: anything but passed, skipped or silently gone."""
    if test in report.cases:
        return report.cases[test].status == "failed"
    return test.startswith(tuple(report.load_errors))


@pytest.mark.parametrize("runner", JAVASCRIPT)
def test_a_failed_hook_is_not_a_skip(runner, tmp_path):
    test = "describe('db', () => { before(() => { throw new Error('no'); }); it('reads', () => {}); });"
    report = run_with(runner, tmp_path, {"test/db.test.js": JAVASCRIPT[runner] + test})
    assert is_red(report, f"test/db.test.js::db{' ' if runner == 'mocha' else ' > '}reads")
    assert statuses(report)[BY_RUNNER[runner].adds] == "passed"


@pytest.mark.parametrize("runner", JAVASCRIPT)
def test_a_test_that_ends_the_process_is_red(runner, tmp_path):
    report = run_with(runner, tmp_path, {"test/x.test.js": JAVASCRIPT[runner] + "it('quits', () => process.exit(1));"})
    assert is_red(report, "test/x.test.js::quits")


@pytest.mark.parametrize("runner", JAVASCRIPT)
def test_namesakes_are_told_apart(runner, tmp_path):
    twins = "it('same', () => { throw new Error('\\ud83d'); });\nit('same', () => {});"
    found = statuses(run_with(runner, tmp_path, {"test/x.test.js": JAVASCRIPT[runner] + twins}))
    assert (found["test/x.test.js::same"], found["test/x.test.js::same [duplicate 2]"]) == ("passed", "failed")


def test_a_rejection_that_no_vitest_test_handles_is_red(tmp_path):
    test = "it('leaks', async () => { Promise.reject(new Error('lost')); await new Promise(r => setTimeout(r, 20)); });"
    report = run_with("vitest", tmp_path, {"test/x.test.js": VITEST + test})
    assert "lost" in "".join(report.load_errors.values())


@pytest.mark.parametrize("runner", ["jest", "vitest"])
def test_no_snapshot_is_written(runner, tmp_path):
    header = "import { it, expect } from 'vitest';" if runner == "vitest" else ""
    run_with(runner, tmp_path, {"test/x.test.js": header + "it('looks', () => expect(1).toMatchSnapshot());"})
    assert not list((tmp_path / "test").rglob("*.snap"))


def test_a_script_builds_first_and_runs_each_of_its_parts(tmp_path):
    scripts = {
        "pretest": "node -e \"fs.copyFileSync('wrong.js', 'calc.js')\"",
        "test": "npm run test:calc && npm run test:other && npm run test:e2e",
        "test:calc": "mocha test/calc.test.js 2>&1 | cat",
        "test:other": "mocha test/other.test.js",
        "test:e2e": "mocha missing",
    }
    files = {"package.json": json.dumps({"scripts": scripts}), "wrong.js": "exports.add = () => 0;"}
    report = run_with("mocha", tmp_path, files)
    assert sorted(statuses(report).values()) == ["failed", "passed", "skipped"]
    assert not report.load_errors


@pytest.mark.parametrize("runner", ["jest", "vitest", "mocha"])
def test_a_runner_that_is_not_installed_is_not_fetched(runner, tmp_path):
    require("javascript", "npm")
    BY_RUNNER[runner].write(tmp_path)
    report = run_suite(runner, tmp_path)
    assert (report.cases, report.load_errors) == ({}, {})
    assert not (tmp_path / "node_modules").exists()


@pytest.mark.parametrize("lockfile", ["package-lock.json", "pnpm-lock.yaml", "yarn.lock"])
def test_a_workspace_package_runs_on_the_root_modules_and_installs_nothing(lockfile, tmp_path):
    require("javascript", "pnpm")
    root = {"private": True, "workspaces": ["packages/*"], "devDependencies": {"not-installed": "1"}}
    pnpm = "packages: ['packages/*']\nverifyDepsBeforeRun: install\n"
    write_files(tmp_path, {"package.json": json.dumps(root), "pnpm-workspace.yaml": pnpm, lockfile: ""})
    install_modules(tmp_path, "mocha")
    project = BY_RUNNER["mocha"]
    project.write(tmp_path / "packages/calc", WRONG)
    before = sorted(tmp_path.rglob("*"))
    assert statuses(run_suite("mocha", tmp_path / "packages/calc"))[project.adds] == "failed"
    assert sorted(tmp_path.rglob("*")) == before


def go_file(*functions):
    return 'package calc\nimport "testing"\n' + "\n".join(f"func Test{function}" for function in functions)


def test_a_go_panic_hides_the_rest_of_its_package_only(tmp_path):
    tests = go_file("Waits(t *testing.T) { t.Parallel() }", 'Panics(t *testing.T) { panic("no") }')
    report = run_with("go test", tmp_path, {"a_test.go": tests})
    assert statuses(report) == {
        "example.test/calc::TestPanics": "failed",
        "example.test/calc/other::TestHolds": "passed",
        "example.test/calc/other::TestLater": "skipped",
    }
    assert list(report.load_errors) == ["example.test/calc::"]


@pytest.mark.parametrize("source", ['import _ "example.test/calc/gone"', 'func init() { panic("no") }', "package"])
def test_a_go_package_that_cannot_start_is_red(source, tmp_path):
    report = run_with("go test", tmp_path, {"start.go": f"package calc\n{source}\n"})
    assert is_red(report, "example.test/calc::TestAdds")


def test_a_go_package_without_tests_that_does_not_build_is_a_load_error(tmp_path):
    report = run_with("go test", tmp_path, {"untested/untested.go": "package untested\nvar x int = missing\n"})
    assert "missing" in "".join(report.load_errors.values())


def test_go_leaves_out_end_to_end_packages(tmp_path):
    files = {"test/e2e/a_test.go": go_file("Far(t *testing.T) {}"), "test/a_test.go": go_file("Near(t *testing.T) {}")}
    names = {test.partition("::")[2] for test in run_with("go test", tmp_path, files).cases}
    assert names == {"TestAdds", "TestHolds", "TestLater", "TestNear"}


def test_a_rust_abort_hides_the_rest_of_its_binary_only(tmp_path):
    report = run_with("cargo test", tmp_path, {"tests/dies.rs": "#[test]\nfn aborts() { std::process::abort() }\n"})
    assert is_red(report, "dies::aborts")
    assert statuses(report)["other::holds"] == "passed"


def test_rust_results_survive_what_tests_print(tmp_path):
    noisy = """use std::io::Write;
#[test] fn prints() { std::io::stdout().write_all(b"noise\\n").unwrap(); }
#[test] fn lies() { println!("test ghost ... ok\\n\\nfailures:\\n    prints"); panic!("no") }
#[test] #[should_panic] fn panics() { panic!() }
"""
    found = statuses(run_with("cargo test", tmp_path, {"tests/noisy.rs": noisy}))
    assert {test: status for test, status in found.items() if test.startswith("noisy")} == {
        "noisy::prints": "passed",
        "noisy::lies": "failed",
        "noisy::panics": "passed",
    }


def test_cargo_runs_every_member_of_a_workspace(tmp_path):
    manifest = BY_RUNNER["cargo test"].files["Cargo.toml"]
    files = {
        "Cargo.toml": manifest + '[workspace]\nmembers = ["inner"]\n',
        "inner/Cargo.toml": manifest.replace("calc", "in-ner"),
        "inner/src/lib.rs": "#[test]\nfn works() {}\n",
    }
    assert statuses(run_with("cargo test", tmp_path, files))["in_ner::works"] == "passed"


def test_a_copy_does_not_share_cargos_target_folder(tmp_path):
    project = BY_RUNNER["cargo test"]
    write_files(tmp_path, {".cargo/config.toml": '[build]\ntarget-dir = "shared"\n'})
    set_up(project, tmp_path / "scratch", WRONG)
    set_up(project, tmp_path / "live")
    assert statuses(run_suite("cargo test", tmp_path / "live"))[project.adds] == "passed"
    assert statuses(run_suite("cargo test", tmp_path / "scratch", (), tmp_path / "live"))[project.adds] == "failed"


@pytest.mark.parametrize("runner", ["maven", "gradle"])
def test_a_failed_class_fixture_hides_its_class(runner, tmp_path):
    source = BY_RUNNER[runner].files["src/test/java/calc/CalcTest.java"]
    source = source.replace("@Test", "@BeforeClass public static void up() { throw new Error(); } @Test")
    report = run_with(runner, tmp_path, {"src/test/java/calc/CalcTest.java": source})
    assert list(report.load_errors) == ["calc.CalcTest::"]


def test_ctest_in_a_copy_takes_the_users_options_and_leaves_their_build_alone(tmp_path):
    project = BY_RUNNER["ctest"]
    live, scratch = tmp_path / "live", tmp_path / "scratch"
    set_up(project, live)
    guard = "if(NOT WITH_TESTS)\nreturn()\nendif()\nenable_testing()"
    write_files(live, {"CMakeLists.txt": project.files["CMakeLists.txt"].replace("enable_testing()", guard)})
    shutil.copytree(live, scratch)
    project.edit(scratch, WRONG)
    subprocess.run(["cmake", "-B", "build", "-DWITH_TESTS=ON"], cwd=live, env=environment(), check=True)
    assert statuses(run_suite("ctest", live))[project.adds] == "passed"
    before = {path: path.stat().st_mtime_ns for path in live.rglob("*")}
    assert statuses(run_suite("ctest", scratch, (), live))[project.adds] == "failed"
    assert {path: path.stat().st_mtime_ns for path in live.rglob("*")} == before


def test_a_googletest_crash_hides_the_rest_of_its_program(tmp_path):
    source = "#include <gtest/gtest.h>\nTEST(A, Fine) {}\nTEST(A, Dies) { abort(); }\nTEST(A, Never) {}\n"
    report = run_with("ctest", tmp_path, {"tests/other_test.cc": source})
    assert statuses(report)["other::A.Fine"] == "passed"
    assert is_red(report, "other::A.Dies") and is_red(report, "other::A.Never")


@pytest.mark.parametrize("runner", ["mix test", "jest", "go test"])
def test_an_edit_of_the_same_size_and_time_is_seen(runner, tmp_path):
    project = BY_RUNNER[runner]
    set_up(project, tmp_path)
    source = tmp_path / next(iter(project.files))
    written = source.stat().st_mtime_ns
    assert statuses(run_suite(runner, tmp_path))[project.adds] == "passed"
    project.edit(tmp_path, WRONG)
    os.utime(source, ns=(written, written))
    assert statuses(run_suite(runner, tmp_path))[project.adds] == "failed"


@pytest.mark.parametrize("runner", ["rspec", "minitest", "test-unit"])
def test_ruby_runs_under_bundler(runner, tmp_path):
    report = run_with(runner, tmp_path, {"Gemfile": f"gem '{runner}'\n"})
    assert statuses(report)[BY_RUNNER[runner].adds] == "passed"
    assert (tmp_path / "Gemfile.lock").exists()


@pytest.mark.parametrize("runner", ["rspec", "minitest", "test-unit"])
def test_ruby_runs_on_the_systems_gems_where_the_bundle_was_never_installed(runner, tmp_path):
    report = run_with(runner, tmp_path, {"Gemfile": f"gem '{runner}'\ngem 'a-linter-that-is-missing'\n"})
    assert statuses(report)[BY_RUNNER[runner].adds] == "passed"


@pytest.mark.parametrize(
    ("runner", "quit"),
    [
        ("rspec", "exit 0"),
        ("minitest", "exit! 0"),
        ("test-unit", "exit! 0"),
        ("test-unit", "exit 0"),
        ("phpunit", "exit(0)"),
        ("mix test", "System.halt(0)"),
    ],
)
def test_code_that_quits_quietly_is_red(runner, quit, tmp_path):
    project = BY_RUNNER[runner]
    set_up(project, tmp_path)
    source = tmp_path / next(iter(project.files))
    source.write_text(source.read_text().replace("$a + $b", quit).replace("a + b", quit))
    assert is_red(run_suite(runner, tmp_path), project.adds)


def test_phpunit_passes_a_risky_test_and_hides_one_whose_data_provider_fails(tmp_path):
    source = """<?php namespace Sums; class DataTest extends \\PHPUnit\\Framework\\TestCase {
      function testRisky() {}
      static function rows() { throw new \\Exception('no'); }
      /** @dataProvider rows */
      function testRows($row) {}
    }"""
    report = run_with("phpunit", tmp_path, {"tests/DataTest.php": source})
    assert statuses(report)["Sums.DataTest::testRisky"] == "passed"
    assert is_red(report, "Sums.DataTest::testRows with data set #0")


def test_a_bats_file_that_does_not_parse_is_red(tmp_path):
    report = run_with("bats", tmp_path, {"test/calc.bats": '@test "adds (2+3)" {\n  if then\n}\n'})
    assert is_red(report, "adds (2+3)")


@pytest.mark.parametrize("runner", ["jest", "mocha"])
def test_a_test_that_reads_the_command_line_finds_the_projects_own(runner, tmp_path):
    script = {"jest": "jest -i", "mocha": "mocha --timeout 9000"}[runner]
    test = (
        f"it('parses', () => require('assert').equal(process.argv.slice(2).join(' '), '{script.partition(' ')[2]}'));"
    )
    files = {"package.json": json.dumps({"scripts": {"test": script}}), "test/cli.test.js": test}
    assert statuses(run_with(runner, tmp_path, files))["test/cli.test.js::parses"] == "passed"
