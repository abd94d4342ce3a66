"""Each snapshot is tested on its own build, with real compilers and package managers."""

import json
import shutil
import subprocess
import sys
from importlib.util import find_spec

import pytest

from tests.support.repos import Repo
from tests.verify.conftest import UNITTEST

ADD = """#include <Python.h>
#include "op.h"
static PyObject *add(PyObject *self, PyObject *args) {
    int a, b;
    return PyArg_ParseTuple(args, "ii", &a, &b) ? PyLong_FromLong(OP) : NULL;
}
static PyMethodDef methods[] = {{"add", add, METH_VARARGS, ""}, {0}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "fast", "", -1, methods};
PyMODINIT_FUNC PyInit_fast(void) { return PyModule_Create(&module); }
"""
EXTENSION = {
    ".gitignore": "build/\n*.so\n",
    "fast.c": ADD,
    "op.h": "#define OP a + b\n",
    "setup.py": "from setuptools import *\n"
    "setup(py_modules=[], ext_modules=[Extension('fast', ['fast.c'], optional=True)])\n",
    "test_fast.py": "import pytest\ndef test_add():\n    assert pytest.importorskip('fast').add(2, 3) == 5\n",
}
WRONG = {"op.h": "#define OP a * b\n"}
BUILD = "node -e \"fs.cpSync('src', 'dist', {recursive: true}); require('./dist')\""
TEST = "require('node:test')('adds', () => require('node:assert').equal(require('%s').add(2, 3), 5));\n"

compiles = pytest.mark.skipif(not (shutil.which("cc") and find_spec("setuptools")), reason="needs cc and setuptools")
has_npm = pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")


def build_in_place(repo):
    command = [sys.executable, "setup.py", "build_ext", "--inplace", "--force"]
    subprocess.run(command, cwd=repo.root, check=True, capture_output=True)
    next(repo.root.glob("*.so")).touch()  # setuptools rounds its time down to the second, to before the sources'.


def builds(project):
    return sum(step.endswith("building") for step in project.steps)


@pytest.mark.runners
@compiles
def test_an_extension_is_built_once_for_each_snapshot_whichever_the_user_built(project, tmp_path):
    repo = Repo(tmp_path / "fast", EXTENSION)
    build_in_place(repo)
    fast = project(repo=repo, rerun_confirmations=1)
    assert (fast.verdict({"other.py": ""}), builds(fast)) == (("pass", "no_regression"), 0)
    assert fast.assess(WRONG).broke == ("test_fast.py::test_add",)
    assert builds(fast) == 2
    build_in_place(repo)
    assert fast.assess(thorough=True).broke == ("test_fast.py::test_add",)


@pytest.mark.runners
@compiles
def test_an_optional_extension_that_no_longer_compiles_broke(project, tmp_path):
    repo = Repo(tmp_path / "fast", EXTENSION)
    build_in_place(repo)
    assessment = project(repo=repo).assess({"op.h": "#define OP a +\n"})
    assert assessment.reason == "broke"
    assert "error" in assessment.excerpt


@pytest.mark.parametrize(
    "settings",
    [
        {"setup.py": "raise ValueError('invalid pyproject.toml')  # ext_modules\n"},
        {"pyproject.toml": "build-backend = 'maturin'\n"},
        {"pyproject.toml": "build-backend = 'own_backend.hooks'\n"},
    ],
    ids=["setuptools", "maturin", "another backend"],
)
def test_a_stale_binary_that_cannot_be_rebuilt_gives_no_verdict(project, settings):
    calc = project(UNITTEST | {".gitignore": "*.so\n", "fast.c": "", "pyproject.toml": None, **settings})
    calc.write({"fast.abi3.so": ""})
    assessment = calc.assess({"fast.c": "int changed;"})
    assert assessment.reason == "environment"
    assert "fast.abi3.so" in assessment.detail


@pytest.mark.runners
@compiles
@pytest.mark.parametrize(("sources", "count"), [({"unused.c": ""}, 1), ({}, 0)])
def test_a_build_with_nothing_to_compile_leaves_the_tests_verdict(project, sources, count):
    calc = project({"setup.py": "from setuptools import *\nsetup(py_modules=[], ext_modules=[])\n", **sources})
    for name in ("first.py", "second.py"):
        assert calc.verdict({name: ""}) == ("pass", "no_regression")
    assert builds(calc) == count


def workspace(folder, root_scripts, core_scripts):
    core = {"name": "core", "version": "1.0.0", "main": "dist/index.js", "scripts": core_scripts}
    files = {
        ".gitignore": "node_modules/\ndist/\n",
        "package.json": json.dumps({"workspaces": ["packages/*"], "scripts": root_scripts}),
        "packages/core/package.json": json.dumps(core),
        "packages/core/src/index.js": "exports.add = (a, b) => a + b;\n",
        "packages/core/dist/index.js": "exports.add = (a, b) => a + b;\n",
        "packages/app/package.json": json.dumps({"name": "app", "scripts": {"test": "node --test"}}),
        "packages/app/app.test.js": TEST % "core",
    }
    repo = Repo(folder, files)
    (repo.root / "node_modules").mkdir()
    (repo.root / "node_modules/core").symlink_to("../packages/core")
    return repo


@pytest.mark.runners
@has_npm
def test_a_test_written_ahead_of_the_code_does_not_break_the_packages_that_need_its_build(project, tmp_path):
    repo = workspace(tmp_path / "shop", {}, {"build": f"{BUILD} && ! grep -r halve src"})
    ahead = {"packages/core/src/halve.test.js": "require('node:assert').equal(require('./index.js').halve(4), 2);"}
    assert project(repo=repo, work_dir="packages/app").assess(ahead).reason == "red_test_added"


@pytest.mark.runners
@has_npm
@pytest.mark.parametrize(
    ("root_scripts", "core_scripts", "code"),
    [
        ({"pretest": f"cd packages/core && {BUILD}", "test": "npm test -ws"}, {}, "exports.add = (a, b) => a * b;"),
        ({}, {"build": BUILD}, "exports.add = ("),
    ],
    ids=["the root's pretest", "a package's build that fails"],
)
def test_a_workspace_is_built_before_its_tests(project, tmp_path, root_scripts, core_scripts, code):
    repo = workspace(tmp_path / "shop", root_scripts, core_scripts)
    assessment = project(repo=repo, work_dir="packages/app").assess({"packages/core/src/index.js": code})
    assert assessment.broke == ("packages/app/app.test.js::adds",)
    assert "a + b" in (repo.root / "packages/core/dist/index.js").read_text()


@pytest.mark.runners
@has_npm
def test_output_that_links_to_the_sources_needs_no_build(project, tmp_path):
    repo = workspace(tmp_path / "shop", {}, {})
    shop = project(repo=repo, work_dir="packages/app")
    assert shop.assess({"packages/core/src/index.js": "exports.add = (a, b) => a * b;"}).reason == "environment"
    (repo.root / "packages/core/dist/index.js").unlink()
    (repo.root / "packages/core/dist/index.js").symlink_to(repo.root / "packages/core/src/index.js")
    assert shop.assess().broke == ("packages/app/app.test.js::adds",)


@pytest.mark.runners
@has_npm
@pytest.mark.parametrize(
    ("scripts", "test"),
    [
        ({"pretest": "rm -rf coverage"}, TEST % "./dist/index.js"),
        ({}, TEST.replace("'%s'", "require('node:path').join(__dirname, 'dist', 'index.js')")),
    ],
    ids=["after a pretest that builds nothing", "found by a computed path"],
)
def test_a_packages_own_output_is_rebuilt(project, tmp_path, scripts, test):
    files = {
        ".gitignore": "dist/\n",
        "package.json": json.dumps({"scripts": {"build": BUILD, "test": "node --test", **scripts}}),
        "a.test.js": test,
        **dict.fromkeys(("src/index.js", "dist/index.js"), "exports.add = (a, b) => a + b;"),
    }
    calc = project(repo=Repo(tmp_path / "calc", files))
    assert calc.assess({"src/index.js": "exports.add = (a, b) => a * b;"}).broke == ("a.test.js::adds",)


@pytest.mark.runners
@has_npm
def test_typescript_that_is_compiled_in_place_is_rebuilt(project, tmp_path):
    build = "for file in src/*.ts; do cp $file ${file%ts}js; done"
    files = {
        ".gitignore": "src/*.js\n",
        "package.json": json.dumps({"scripts": {"build": build, "test": "node --test"}}),
        "a.test.js": TEST % "./src/calc",
        **dict.fromkeys(("src/calc.ts", "src/calc.js"), "exports.add = (a, b) => a + b;"),
    }
    calc = project(repo=Repo(tmp_path / "calc", files))
    moved = {"src/calc.ts": "exports.add = require('./sum');", "src/sum.ts": "module.exports = (a, b) => a + b;"}
    assert calc.assess(moved).reason == "no_regression"
    assert calc.assess({"src/sum.ts": "module.exports = (a, b) => a * b;"}).broke == ("a.test.js::adds",)


@pytest.mark.runners
@has_npm
def test_a_build_whose_tool_npx_would_download_leaves_the_tests_verdict(project, tmp_path):
    package = {"main": "index.cjs", "scripts": {"build": "npx no-such-bundler", "test": "node --test"}}
    files = {"package.json": json.dumps(package), "bin/cli.js": "require('..')", "a.test.js": TEST % "./calc.js"}
    calc = project(repo=Repo(tmp_path / "calc", files | {"calc.js": "exports.add = (a, b) => a + b;"}))
    assert calc.assess({"calc.js": "exports.add = (a, b) => a * b;"}).broke == ("a.test.js::adds",)
    assert builds(calc)


@pytest.mark.runners
@has_npm
def test_output_that_nothing_rebuilds_gives_no_verdict(project, tmp_path):
    assessment = project(repo=workspace(tmp_path / "shop", {}, {})).assess({"packages/core/src/index.js": ""})
    assert assessment.reason == "environment"
    assert "packages/core/dist" in assessment.detail
