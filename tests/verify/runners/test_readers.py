"""Each runner's reader, on what the real runner wrote."""

import os
import random

import pytest

from shunt.verify.runners.base import Report
from shunt.verify.runners.junit import read_junit
from shunt.verify.runners.tap import read_tap
from tests.verify.runners.record import RECORDED, recording, replay
from tests.verify.runners.toolchains import BY_NAME, statuses

each_runner = pytest.mark.parametrize("project", RECORDED, ids=lambda project: project.runner)


def read(runner, recorded, root, started=0):
    run, output = replay(recorded, root)
    os.utime(run.reports, (started, started))
    return BY_NAME[runner].read(run, output, recorded["exit_code"])


@each_runner
def test_a_failure_a_pass_and_a_skip_are_read(project, tmp_path):
    report = read(project.runner, recording(project.runner, "wrong"), tmp_path)
    found = statuses(report)
    assert [test for test in found if found[test] == "failed"] == [project.adds]
    assert report.cases[project.adds].output
    assert found[project.unrelated] == "passed"
    assert list(found.values()).count("skipped") == 1
    assert not report.load_errors


@each_runner
def test_a_compile_error_fails_or_hides_the_test_and_says_why(project, tmp_path):
    report = read(project.runner, recording(project.runner, "uncompilable"), tmp_path)
    messages = [message for prefix, message in report.load_errors.items() if project.adds.startswith(prefix)]
    if project.adds in report.cases:
        assert report.cases[project.adds].status == "failed"
        messages.append(report.cases[project.adds].output)
    assert any(word in "".join(messages).lower() for word in ("syntax", "error"))


@each_runner
def test_a_missing_runner_gives_an_empty_report(project, tmp_path):
    recorded = {"files": {}, "output": f"sh: 1: {project.program}: not found\n", "exit_code": 127}
    assert read(project.runner, recorded, tmp_path) == Report()


def test_maven_does_not_read_the_reports_of_an_earlier_run(tmp_path):
    assert read("maven", recording("maven", "wrong"), tmp_path, started=2**32) == Report()


def test_go_before_1_24_reports_a_failed_build_in_prose(tmp_path):
    output = "# m/calc [m/calc.test]\n./calc.go:3:38: syntax error\nFAIL\tm/calc [build failed]\n"
    output += '{"Action":"output","Package":"m/empty","Output":"?   \\tm/empty\\t[no test files]\\n"}\n'
    output += '{"Action":"skip","Package":"m/empty"}\n'
    report = read("go test", {"files": {}, "output": output, "exit_code": 2}, tmp_path)
    assert list(report.load_errors) == ["m/calc::"]
    assert "syntax error" in report.load_errors["m/calc::"]


def test_trx_names_the_rows_of_a_data_driven_test_once(tmp_path):
    trx = """\ufeff<TestRun xmlns="http://microsoft.com/schemas/VisualStudio/TeamTest/2010"><Results>
      <UnitTestResult testId="1" testName="Adds" outcome="Failed"><InnerResults>
        <UnitTestResult testId="1" testName="Adds (1,2)" outcome="Passed"/>
        <UnitTestResult testId="1" testName="Adds (2,2)" outcome="Failed"/></InnerResults></UnitTestResult>
      <UnitTestResult testId="1" testName="N.C.Halves(x: 1.5)" outcome="NotExecuted"/></Results>
      <TestDefinitions><UnitTest id="1"><TestMethod className="N.C, Calc, Version=1.0"/></UnitTest></TestDefinitions>
    </TestRun>"""
    report = read("dotnet test", {"files": {"reports/a.trx": trx}, "output": "", "exit_code": 1}, tmp_path)
    assert statuses(report) == {
        "N.C::Adds (1,2)": "passed",
        "N.C::Adds (2,2)": "failed",
        "N.C::Halves(x: 1.5)": "skipped",
    }


def garble(text, rng):
    start = rng.randrange(len(text) + 1)
    end = min(len(text), start + rng.choice((1, 3, 30, 300)))
    junk = rng.choice(('"', "<", "&", "\\u0000", "\\ud83d", "\0", "\ufffd", "null", "[" * 2000, "\n", "\t", "9" * 5000))
    return rng.choice((text[:start], text[end:], text[:start] + text[end:], text[:start] + junk + text[end:], text * 2))


@each_runner
def test_no_reader_raises_on_a_cut_or_garbled_report(project, tmp_path):
    rng = random.Random(project.runner)
    different = set()
    for state in ("wrong", "uncompilable"):
        recorded = recording(project.runner, state)
        for _ in range(60):
            files = {name: garble(text, rng) for name, text in recorded["files"].items()}
            garbled = {"files": files, "output": garble(recorded["output"], rng), "exit_code": rng.randrange(3)}
            report = read(project.runner, garbled, tmp_path / state)
            different.add(frozenset(report.cases))
            read_tap(garbled["output"])
            read_junit((tmp_path / state / name for name in files), tmp_path)
    assert len(different) > 1


@each_runner
def test_a_run_with_windows_line_ends_reads_the_same(project, tmp_path):
    recorded = recording(project.runner, "wrong")
    windows = recorded | {"output": recorded["output"].replace("\n", "\r\n")}
    assert statuses(read(project.runner, windows, tmp_path)) == statuses(read(project.runner, recorded, tmp_path))
