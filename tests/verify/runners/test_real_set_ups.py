"""Projects that are set up with real tools, such as Django, tox, Yarn, make and Meson, through `shunt verify`."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.repos import BROKEN_CALC, CALC, Repo
from tests.verify.runners.test_real_verdicts import verify
from tests.verify.runners.toolchains import TOOLS, environment, install_modules, require
from tests.verify.test_builds import BUILD, workspace

pytestmark = pytest.mark.runners
PYTHON_TOOLS = TOOLS / "python/bin"


def run(repo, *argv, **variables):
    done = subprocess.run(argv, cwd=repo.root, env=environment() | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def outcome(repo, files, **variables):
    repo.write(files)
    assessment = verify(repo, **variables)
    return assessment["reason"], assessment["broke"] or assessment["failing"]


def test_django_runs_on_a_test_database_with_the_snapshots_migrations(tmp_path):
    require("python", str(PYTHON_TOOLS / "django-admin"))
    repo = Repo(tmp_path / "site", {".gitignore": ".venv\n__pycache__\n*.sqlite3\n"})
    (repo.root / ".venv").symlink_to(PYTHON_TOOLS.parent)
    run(repo, PYTHON_TOOLS / "django-admin", "startproject", "config", ".")
    run(repo, PYTHON_TOOLS / "django-admin", "startapp", "shop")
    model = "from django.db import models\nclass Order(models.Model):\n    count = models.IntegerField(default=1)\n"
    tests = "from django.test import TestCase\nfrom shop.models import Order\nclass T(TestCase):\n"
    tests += "    def test_count(self):\n        self.assertEqual(Order.objects.create().count, 1)\n"
    settings = (repo.root / "config/settings.py").read_text() + "INSTALLED_APPS += ['shop']\n"
    repo.write({"shop/models.py": model, "shop/tests.py": tests, "config/settings.py": settings})
    migrate = (PYTHON_TOOLS / "python", "manage.py", "makemigrations")
    run(repo, *migrate)
    repo.commit()
    with_a_note = model + "    note = models.TextField(default='')\n"
    assert outcome(repo, {"shop/models.py": with_a_note}) == ("broke", ["shop.tests.T.test_count"])
    run(repo, *migrate)
    assert outcome(repo, {}) == ("no_regression", [])


TOX = """[testenv]
deps = pytest
setenv = N = 5
changedir = tests
commands_pre =
    python -m pip install nothing-at-all --dry-run --help
    python {toxinidir}/generate.py
commands = pytest -k add {posargs}
"""
NOX = """import nox
@nox.session
def tests(session):
    session.install("pytest", ".")
    session.run("pytest", "-k", "add", *session.posargs, env={"N": "5"})
"""


def packaged(folder, tool, files, operand):
    require("python", str(PYTHON_TOOLS / tool))
    test = f"import os, calc\ndef test_add():\n    assert calc.add({operand}, 3) == int(os.environ['N'])\n"
    common = {
        ".gitignore": ".?ox/\n__pycache__/\n*.egg-info/\nbuild/\ntwo.txt\n",
        "pyproject.toml": "[build-system]\nrequires = ['setuptools']\nbuild-backend = 'setuptools.build_meta'\n"
        "[project]\nname = 'calc'\nversion = '1'\n",
        "src/calc.py": CALC,
        "tests/test_a.py": test + "def test_slow():\n    1 / 0\n",
    }
    repo = Repo(folder, common | files)
    run(repo, PYTHON_TOOLS / tool, PIP_NO_INDEX="1", PIP_FIND_LINKS=str(TOOLS / "wheels"))
    return repo


def test_the_environment_that_nox_made_runs_the_tree(tmp_path):
    repo = packaged(tmp_path / "calc", "nox", {"noxfile.py": NOX}, "2")
    assert outcome(repo, {"src/calc.py": CALC + "# tidied\n"}) == ("no_regression", [])
    assert outcome(repo, {"src/calc.py": BROKEN_CALC}) == ("broke", ["tests/test_a.py::test_add"])


def test_tox_is_followed_into_its_folder_and_through_its_preparations(tmp_path):
    generate = "open('two.txt', 'w').write('2')\n"
    repo = packaged(tmp_path / "calc", "tox", {"tox.ini": TOX, "generate.py": generate}, "int(open('two.txt').read())")
    broke = ("broke", ["tests/test_a.py::test_add"])
    assert outcome(repo, {"src/calc.py": CALC + "# tidied\n"}) == ("no_regression", [])
    assert outcome(repo, {"src/calc.py": BROKEN_CALC}) == broke
    assert outcome(repo, {"src/calc.py": CALC, "generate.py": generate.replace("'2'", "'4'")}) == broke


@pytest.mark.parametrize(
    ("yarn", "linker"), [("yarn", ""), ("yarn4", "node-modules"), ("yarn4", "pnp")], ids=["1", "4", "4 with PnP"]
)
def test_a_yarn_workspace_is_built_and_tested(tmp_path, yarn, linker):
    programs = TOOLS / yarn / "node_modules/.bin"
    require("javascript", str(programs / "yarn"))
    repo = workspace(tmp_path / "shop", {}, {"build": BUILD})
    shutil.rmtree(repo.root / "node_modules")
    app = {"name": "app", "version": "1.0.0", "scripts": {"test": "node --test"}, "dependencies": {"core": "1.0.0"}}
    repo.write(
        {
            ".gitignore": "node_modules/\ndist/\n.yarn/\n.pnp.*\n",
            ".yarnrc.yml": f"nodeLinker: {linker}\nenableTelemetry: false\nenableNetwork: false\n" if linker else "",
            "package.json": json.dumps({"private": True, "workspaces": ["packages/*"]}),
            "packages/app/package.json": json.dumps(app),
        }
    )
    variables = {"PATH": os.pathsep.join([str(programs), environment()["PATH"]]), "HOME": str(tmp_path)}
    run(repo, "yarn", "install", *(() if linker else ("--offline",)), **variables)
    repo.commit()
    source = "packages/core/src/index.js"
    assert outcome(repo, {source: "exports.add = (a, b) => b + a;"}, **variables) == ("no_regression", [])
    broke = ("broke", ["packages/app/app.test.js::adds"])
    assert outcome(repo, {source: "exports.add = (a, b) => a * b;"}, **variables) == broke


@pytest.mark.parametrize("script", ['mocha "out/**/*.spec.js"', "mocha"], ids=["in the script", "in its settings"])
def test_tests_that_run_from_build_output_are_built_from_the_snapshot(tmp_path, script):
    require("javascript", "npm")
    spec = "require('mocha').it('adds', () => {{ require('assert').equal(require('./calc.js').add({}), {}) }});"
    build = "mkdir -p out && for f in src/*.ts; do cp $f out/$(basename $f .ts).js; done"
    files = {
        ".gitignore": "node_modules/\nout/\n",
        ".mocharc.json": json.dumps({"spec": "out/*.spec.js"} if script == "mocha" else {}),
        "package.json": json.dumps({"scripts": {"compile": build, "test": script}}),
        "src/calc.ts": "exports.add = (a, b) => Math.abs(a + b);",
        "src/calc.spec.ts": spec.format("2, 3", 5),
    }
    repo = Repo(tmp_path / "calc", files)
    install_modules(repo.root, "mocha")
    run(repo, "npm", "run", "compile")
    assert outcome(repo, {"src/calc.ts": "exports.add = (a, b) => a * b;"}) == ("broke", ["out/calc.spec.js::adds"])
    stricter = spec.format("2, 3", "5); require('assert').equal(require('./calc.js').add(-2, -3), -5")
    assert outcome(repo, {"src/calc.ts": "exports.add = (a, b) => a + b;", "src/calc.spec.ts": stricter})[0] == "proved"


def test_a_mocha_config_that_reads_the_command_line_finds_no_file_there(tmp_path):
    require("javascript", "npm")
    files = {
        ".gitignore": "node_modules/\n",
        ".mocharc.cjs": "const named = require('node:util').parseArgs({ strict: false }).positionals;\n"
        "module.exports = { spec: named.length ? named : ['checks/*.js'] };",
        "package.json": json.dumps({"scripts": {"test": "mocha"}}),
        "index.js": "exports.add = (a, b) => a + b;",
        "checks/add.js": "it('adds two', () => { require('assert').equal(require('..').add(2, 3), 5) });",
    }
    repo = Repo(tmp_path / "calc", files)
    install_modules(repo.root, "mocha")
    assert outcome(repo, {"index.js": "exports.add = (a, b) => a * b;"}) == ("broke", ["checks/add.js::adds two"])


@pytest.mark.parametrize(
    ("runner", "script", "check"),
    [("ava", "ava --fail-fast", "t.is(add(2, 3), 5)"), ("tape", "tape test.js", "t.is(add(2, 3), 5, 'adds'); t.end()")],
    ids=["ava", "tape"],
)
def test_a_runner_that_prints_tap_is_read_test_by_test(tmp_path, runner, script, check):
    require("javascript", "npm")
    files = {
        ".gitignore": "node_modules/\n",
        "package.json": json.dumps({"scripts": {"test": f"xo && {script}"}}),
        "index.js": "exports.add = (a, b) => a + b;",
        "test.js": f"const {{ add }} = require('./index.js');\nrequire('{runner}')('adds', (t) => {{ {check} }});",
    }
    repo = Repo(tmp_path / "calc", files)
    install_modules(repo.root, runner)
    assert outcome(repo, {"index.js": "exports.add = (a, b) => b + a;"}) == ("no_regression", [])
    assert outcome(repo, {"index.js": "exports.add = (a, b) => a * b;"}) == ("broke", ["adds"])
    assert outcome(repo, {"index.js": "exports.add = ("})[0] == "broke"
    assert outcome(repo, {"index.js": "exports.add = () => { throw Error() }"})[0] == "broke"


C_PROJECT = {
    ".gitignore": "*.o\nrun\n",
    "op.h": "#define OP a + b\n",
    "calc.c": '#include "op.h"\nint add(int a, int b) { return OP; }\n',
    "test.c": "int add(int, int);\nint main(void) { return add(2, 3) != 5; }\n",
}
RULES = "run: calc.o test.o\n\tcc $^ -o run\n"


@pytest.mark.parametrize(
    ("program", "files"),
    [
        ("just", {"justfile": "test:\n  make run\n  ./run\n"}),
        ("task", {"Taskfile.yml": "version: '3'\ntasks:\n  test:\n    cmds: [make run, ./run]\n"}),
    ],
)
def test_a_task_runner_rebuilds_for_a_header_that_its_makefile_does_not_list(tmp_path, program, files):
    require("targets", program)
    repo = Repo(tmp_path / "calc", C_PROJECT | files | {"Makefile": RULES})
    assert outcome(repo, {"op.h": "#define OP b + a\n"}) == ("no_regression", [])
    run(repo, program, "test")
    assert outcome(repo, {"op.h": "#define OP a * b\n"}) == ("broke", [f"{program} test"])


def test_with_ccache_make_compiles_only_what_changed(tmp_path):
    require("targets", "ccache")
    makefile = f"{RULES}test: run\n\t@grep -c 'Result: cache_miss' $$CCACHE_LOGFILE | sed 's/^/compiled /'\n\t./run\n"
    repo = Repo(tmp_path / "calc", C_PROJECT | {"Makefile": makefile})
    variables = {"CCACHE_DIR": str(tmp_path / "ccache"), "CCACHE_LOGFILE": "ccache.log"}
    assert outcome(repo, {"op.h": "#define OP b + a\n"}, **variables) == ("no_regression", [])
    repo.write({"op.h": "#define OP a * b\n"})
    assessment = verify(repo, **variables)
    assert assessment["broke"] == ["make test"]
    assert "compiled 1\n" in assessment["excerpt"]


AUTOMAKE = {
    "configure.ac": "AC_INIT([calc], [1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\n"
    "AC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n",
    "Makefile.am": "TESTS = run\ncheck_PROGRAMS = run\nrun_SOURCES = calc.c test.c\n",
}


@pytest.mark.parametrize(
    ("program", "files", "set_up"),
    [
        (
            "meson",
            {"meson.build": "project('calc', 'c')\ntest('run', executable('run', 'calc.c', 'test.c'))\n"},
            "meson setup build",
        ),
        ("autoreconf", AUTOMAKE, "autoreconf -i && ./configure && make check"),
        (
            "autoreconf",
            AUTOMAKE | {"CMakeLists.txt": "project(calc C)\nenable_testing()\nmessage(FATAL_ERROR unused)\n"},
            "autoreconf -i && ./configure && make check",
        ),
    ],
    ids=["meson", "automake", "automake beside cmake"],
)
def test_a_c_project_is_built_and_read_test_by_test(tmp_path, program, files, set_up):
    require("targets", program)
    repo = Repo(tmp_path / "calc", C_PROJECT | files)
    repo.write({".git/info/exclude": "*\n"})
    run(repo, "sh", "-c", set_up)
    assert outcome(repo, {"op.h": "#define OP b + a\n"}) == ("no_regression", [])
    assert outcome(repo, {"op.h": "#define OP a * b\n"}) == ("broke", ["run"])
    assert outcome(repo, {"op.h": "#define OP a *\n"}) == ("broke", ["run"])


@pytest.mark.parametrize(
    "edit",
    [{"op.h": "#define OP a * b\n"}, {"Makefile.am": AUTOMAKE["Makefile.am"] + "AM_CPPFLAGS = -Db=a\n"}],
    ids=["a header", "a flag"],
)
def test_automake_keeps_the_users_configuration_and_none_of_their_objects(tmp_path, edit):
    require("targets", "autoreconf")
    only_once = AUTOMAKE["configure.ac"].replace("AC_OUTPUT", 'test -n "$FIRST" || exit 1\nAC_OUTPUT')
    repo = Repo(tmp_path / "calc", C_PROJECT | AUTOMAKE | {"configure.ac": only_once})
    repo.write({".git/info/exclude": "*\n"})
    run(repo, "sh", "-c", "autoreconf -i && ./configure && make check", FIRST="1")
    assert outcome(repo, edit) == ("broke", ["run"])
    run(repo, "sh", "-c", "make clean; make check || true")
    assert outcome(repo, {}) == ("broke", ["run"])


@pytest.mark.parametrize(
    ("files", "broke"),
    [
        ({"CMakeLists.txt": "project(calc C)\nadd_subdirectory(tests)\n", "tests/CMakeLists.txt": ""}, "run"),
        ({"tests/CMakeLists.txt": "project(calc C)\n"}, "tests/run"),
    ],
    ids=["as a subdirectory", "as a project"],
)
def test_cmake_may_enable_testing_only_in_the_folder_of_tests(tmp_path, files, broke):
    require("cpp", "cmake")
    tests = "enable_testing()\nadd_executable(run ../calc.c ../test.c)\nadd_test(NAME run COMMAND run)\n"
    repo = Repo(tmp_path / "calc", C_PROJECT | files | {"tests/CMakeLists.txt": files["tests/CMakeLists.txt"] + tests})
    assert outcome(repo, {"op.h": "#define OP a * b\n"}) == ("broke", [broke])


GEM = {
    ".gitignore": "*.so\n*.o\nMakefile\n",
    "ext/fast/extconf.rb": "require 'mkmf'\ncreate_makefile 'calc/fast'\n",
    "ext/fast/fast.c": '#include <ruby.h>\n#include "op.h"\n'
    'void Init_fast(void) { int a = 2, b = 3; rb_define_global_const("SUM", INT2NUM(OP)); }\n',
    "ext/fast/op.h": "#define OP a + b\n",
    "test/spec_calc.rb": "require 'minitest/autorun'\nrequire 'calc/fast'\n"
    "class T < Minitest::Test\n  def test_adds = assert_equal(5, SUM)\nend\n",
}


def test_a_gems_extension_is_built_from_the_snapshot(tmp_path):
    require("ruby", "ruby")
    repo = Repo(tmp_path / "calc", GEM)
    broke = ("broke", ["test/spec_calc.rb::T#test_adds"])
    assert outcome(repo, {"ext/fast/op.h": "#define OP b + a\n"}) == ("no_regression", [])
    run(repo, "sh", "-c", "mkdir -p lib/calc && cd ext/fast && ruby extconf.rb && make && cp fast.so ../../lib/calc")
    assert outcome(repo, {"ext/fast/op.h": "#define OP a * b\n"}) == broke
    assert outcome(repo, {"ext/fast/op.h": "#define OP a *\n"}) == broke


def test_a_node_addon_is_built_from_the_snapshot(tmp_path):
    require("javascript", "node")
    prefix = Path(shutil.which("node")).resolve().parents[1]
    if not (prefix / "include/node/node_api.h").exists():
        pytest.skip("needs Node's headers")
    files = {
        ".gitignore": "build/\n",
        "package.json": '{"scripts": {"test": "node --test"}}',
        "binding.gyp": "{'targets': [{'target_name': 'fast', 'sources': ['fast.c']}]}",
        "fast.c": '#include <node_api.h>\n#include "op.h"\n'
        "NAPI_MODULE_INIT() { int a = 2, b = 3; napi_create_int32(env, OP, &exports); return exports; }\n",
        "op.h": "#define OP a + b\n",
        "a.test.js": "require('node:test')('adds', () => require('assert').equal(require('./build/Release/fast'), 5));",
    }
    repo, headers = Repo(tmp_path / "calc", files), {"npm_config_nodedir": str(prefix)}
    run(repo, "npm", "exec", "--call", "node-gyp rebuild", **headers)
    assert outcome(repo, {"op.h": "#define OP a * b\n"}, **headers) == ("broke", ["a.test.js::adds"])


def crate(name, features=""):
    return f"[package]\nname = '{name}'\nversion = '1.0.0'\nedition = '2021'\n[features]\n{features}"


ADDS = "#[test] fn adds() { assert_eq!(2 + 3, 5); }\n"


@pytest.mark.parametrize("folder", ["", "calc/"], ids=["a crate", "a workspace"])
def test_cargo_takes_the_features_that_the_user_has_tested_with(tmp_path, folder):
    require("rust", "cargo")
    files = {
        ".gitignore": "target/\nCargo.lock\n",
        "Cargo.toml": "[workspace]\nmembers = ['calc']\n",
        f"{folder}Cargo.toml": crate("calc", "default = ['std']\nstd = []\nmore = []\nnightly = []\n"),
        f"{folder}src/lib.rs": '#[test] fn holds() {}\n#[cfg(feature = "more")] mod more;\n'
        '#[cfg(feature = "nightly")] compile_error!("");\n',
        f"{folder}src/more.rs": "const SUM: u8 = 5;\n#[test] fn adds() { assert_eq!(SUM, 5); }\n",
    }
    repo = Repo(tmp_path / "calc", files)
    run(repo, "cargo", "test", "--features", "more")
    wrong = files[f"{folder}src/more.rs"].replace("= 5", "= 6")
    assert outcome(repo, {f"{folder}src/more.rs": wrong}) == ("broke", ["calc::more::adds"])


def test_a_member_that_is_not_among_cargos_defaults_is_a_suite_of_its_own(tmp_path):
    require("rust", "cargo")
    files = {
        ".gitignore": "target/\nCargo.lock\n",
        "Cargo.toml": "[workspace]\nmembers = ['?']\ndefault-members = ['a']",
    }
    files |= {
        f"{name}/{path}": text for name in "ab" for path, text in (("Cargo.toml", crate(name)), ("src/lib.rs", ADDS))
    }
    assert outcome(Repo(tmp_path / "calc", files), {"b/src/lib.rs": "}" + ADDS}) == ("broke", ["b/b::adds"])


def test_brackets_in_a_groups_title_do_not_make_its_tests_namesakes(tmp_path):
    require("javascript", "npm")
    spec = "const assert = require('assert'), add = require('../index.js');\ndescribe('add(a, b)', () => {{\n{}\n}});"
    files = {
        ".gitignore": "node_modules/\n",
        "package.json": '{"scripts": {"test": "mocha"}}',
        "index.js": "module.exports = (a, b) => a + b;",
        "test/a.js": spec.format("it('adds', () => { assert.equal(add(2, 3), 5) });"),
    }
    repo = Repo(tmp_path / "calc", files)
    install_modules(repo.root, "mocha")
    another = spec.format("it('keeps ones', () => { assert.equal(add(1, 1), 1) });")
    assert outcome(repo, {"index.js": "module.exports = (a, b) => a * b;", "test/a.js": another})[0] == "tests_weakened"
