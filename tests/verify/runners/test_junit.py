import pytest

from shunt.verify.runners.base import Report
from shunt.verify.runners.junit import read_junit
from tests.verify.runners.toolchains import statuses

REPORT = """<?xml version="1.0" encoding="{encoding}"?>
<testsuites>
  <testcase name="loose"/>
  <testsuite name="outer">
    <testsuite name="{root}/inner.js">
      <testcase name="größe" time="1,5" file="{root}/inner.js"><failure message="no">\x1b[31mtrace</failure></testcase>
    </testsuite>
    <testcase classname="c" name="errs" time="0.5"><error/></testcase>
    <testcase classname="c" name="skips"><skipped/></testcase>
    <testcase classname="c" name="disabled" status="notrun"/>
    <testcase classname="c" name="passed on a retry"><flakyFailure/></testcase>
  </testsuite>
</testsuites>
"""


def read(tmp_path, data):
    (tmp_path / "junit.xml").write_bytes(data)
    return read_junit([tmp_path / "junit.xml", tmp_path / "missing.xml"], tmp_path)


@pytest.mark.parametrize(("declared", "codec"), [("UTF-8", "utf-8"), ("UTF-8", "utf-8-sig"), ("ISO-8859-1", "latin-1")])
def test_every_case_is_read_wherever_it_is_nested(declared, codec, tmp_path):
    report = read(tmp_path, REPORT.format(root=tmp_path, encoding=declared).replace("\n", "\r\n").encode(codec))
    assert statuses(report) == {
        "loose": "passed",
        "inner.js::größe": "failed",
        "c::errs": "failed",
        "c::skips": "skipped",
        "c::disabled": "skipped",
        "c::passed on a retry": "passed",
    }
    assert report.cases["inner.js::größe"].file == "inner.js"
    assert report.cases["inner.js::größe"].output.startswith("no\n")
    assert report.cases["c::errs"].seconds == 0.5


def test_namesakes_get_the_same_ids_in_any_order(tmp_path):
    cases = [b'<testcase name="x"><failure/></testcase>', b'<testcase name="x"/>']
    for order in (cases, cases[::-1]):
        report = read(tmp_path, b"<testsuite>%s</testsuite>" % b"".join(order))
        assert statuses(report) == {"x": "passed", "x [duplicate 2]": "failed"}


@pytest.mark.parametrize(
    "data", [b"", b"<html/>", b'<testsuite><testcase name="cut"/>', b'<?xml version="1.0" encoding="nope"?><a/>']
)
def test_a_broken_file_adds_nothing(data, tmp_path):
    assert read(tmp_path, data) == Report()
