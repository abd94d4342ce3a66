import json
import re

import msgspec
import pytest

from shunt.config.catalog import DEFAULT_REFERENCES
from shunt.ledger.store import Ledger
from tests.support.configs import configured, run_shunt
from tests.support.ledgers import MODELS_YAML
from tests.support.repos import calc_repo
from tests.support.routers import Driver, default_driver


@pytest.fixture
def repo(tmp_path):
    return calc_repo(tmp_path / "repo")


def test_it_shows_the_window_the_rung_and_the_next_decision_and_changes_nothing(tmp_path, repo):
    config = configured(tmp_path, models=MODELS_YAML, router="router: {strategy: price_cascade}")
    driver = Driver("price_cascade")
    for _ in range(4):
        driver.fail(repository=str(repo.root / ".git"))
    with Ledger(config.ledger_path) as ledger:
        ledger.append(*driver.events)
    before = config.ledger_path.read_bytes()
    text = run_shunt(tmp_path, "escalate", "--work-dir", repo.root / "tests").stdout
    for line in [
        f"router.strategy: price_cascade (file {config.config_dir / 'router.yaml'})",
        "router.escalation.stale_window: 10 (default)",
        "s1, turn 1, 3 sessions ago: test_a (does not count: already caused an escalation)",
        "s4, turn 1, 0 sessions ago: test_a (counts toward escalation)",
        "Escalation: sessions start on middle or stronger",
        "most expensive model: off",
        "Next session: large (escalation)",
    ]:
        assert line in text
    state = json.loads(run_shunt(tmp_path, "escalate", "--work-dir", repo.root, "--json").stdout)
    assert (state["armed"], state["pools"][0]["next_under_start"]["route"]["model"]) == (True, "large")
    assert config.ledger_path.read_bytes() == before


def test_outside_a_repository_it_shows_the_default_pools_and_makes_no_ledger(tmp_path):
    state = json.loads(run_shunt(tmp_path, "escalate", "--work-dir", tmp_path, "--json").stdout)
    assert (state["repository"], state["armed"]) == (None, False)
    for vendor, pool in zip(DEFAULT_REFERENCES, state["pools"], strict=True):
        real = default_driver(vendor).peek(repository=None, armed=False)
        assert pool["next_under_run"] == json.loads(msgspec.json.encode(real))
    assert not (tmp_path / "data").exists()


def test_it_follows_the_repositorys_own_strategy(tmp_path, repo):
    router = f"router: {{repositories: {{'{repo.root}': {{strategy: price_cascade}}}}}}"
    configured(tmp_path, models=MODELS_YAML, router=router)
    assert "Next session: small (ladder)" in run_shunt(tmp_path, "escalate", "--work-dir", repo.root).stdout
    assert (
        "large (reference)\n    Shunt knows only the price"
        in run_shunt(tmp_path, "escalate", "--work-dir", tmp_path).stdout
    )


def test_it_advises_the_lower_tolerance_that_is_enough_when_work_can_be_rescued(tmp_path, repo):
    def advised(command):
        text = run_shunt(tmp_path, "escalate", "--work-dir", repo.root).stdout
        return re.search(rf"under `shunt {command}`: claude.*\n.*raise router.tolerance to ([\d.]+),", text)[1]

    needed = advised("run")
    assert float(needed) < float(advised("start"))
    configured(tmp_path, router=f"router: {{tolerance: {needed}}}")
    text = run_shunt(tmp_path, "escalate", "--work-dir", repo.root).stdout
    assert "under `shunt run`: claude-opus-5-6 (low effort)" in text
