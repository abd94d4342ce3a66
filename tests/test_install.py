import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.install

CHECKOUT = Path(__file__).parents[1]


def wheel(folder):
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", folder, CHECKOUT], check=True)
    return next(folder.glob("*.whl"))


def git_url(folder):
    return f"git+{CHECKOUT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_shunt_installs_outside_the_checkout_and_runs_the_demo(shunt, tmp_path, source):
    programs = tmp_path / "environment" / "bin"
    subprocess.run([sys.executable, "-m", "venv", programs.parent], check=True)
    subprocess.run([programs / "pip", "install", "-q", source(tmp_path)], check=True)
    shunt.box.environment["PATH"] = f"{programs}:/usr/bin:/bin"

    demo = shunt.run("demo")

    assert (demo.returncode, "(rescue)" in demo.stdout, "verdict  fixed" in demo.stdout) == (0, True, True)
    assert shunt.start().send("GET", "/").status == 200
