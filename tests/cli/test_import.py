import json
import shutil

import pytest

from shunt.ledger.learned import Learner
from shunt.ledger.store import Ledger
from shunt.ledger.tasks import count_embedded, count_tasks
from tests.support.configs import configured, run_shunt
from tests.support.ledgers import MODELS_YAML
from tests.support.matrices import topic, write_embedder, write_matrix
from tests.support.routers import Driver


@pytest.fixture
def matrix(tmp_path):
    return write_matrix(tmp_path / "matrix", 30, lambda task, model: model != "small", topic)


def imported(root, *arguments):
    report = json.loads(run_shunt(root, "import", *arguments, "--json").stdout)
    return report["imported"], report["skipped"]


def test_importing_again_adds_only_what_is_new(tmp_path, matrix):
    assert imported(tmp_path, matrix, "--models", "small") == (30, 0)
    assert imported(tmp_path, matrix) == (60, 30)
    assert imported(tmp_path, shutil.copytree(matrix, tmp_path / "copy")) == (0, 90)


def test_it_teaches_the_planner_but_is_not_the_users_history(tmp_path, matrix):
    config = configured(tmp_path, models=MODELS_YAML)
    imported(tmp_path, matrix)
    driver = Driver()
    with Ledger(config.ledger_path) as ledger:
        driver.router = Learner(ledger, config).router
        assert all(event.session_id.startswith("bench:") for _, event in ledger.read())
        assert (ledger.spent_since(0), count_tasks(ledger)) == (0, 0)
    assert driver.next()[0] == "middle"
    assert [each.verdicts for each in driver.peek().candidates] == [30, 30, 30]
    assert driver.router.collapse(driver.pool).sessions == 0
    assert driver.view("shop").window == []


def test_under_knn_it_stores_and_embeds_each_task_once(tmp_path, matrix):
    router = f"router: {{strategy: knn, knn: {{model: '{write_embedder(tmp_path / 'model')}'}}}}"
    config = configured(tmp_path, router=router)
    imported(tmp_path, matrix)
    imported(tmp_path, matrix)
    with Ledger(config.ledger_path) as ledger:
        assert count_tasks(ledger) == count_embedded(ledger) == 30


def test_a_bad_matrix_writes_nothing(tmp_path, matrix):
    with (matrix / "outcomes.csv").open("a") as outcomes:
        outcomes.write("t1,huge,1,1\n")
    result = run_shunt(tmp_path, "import", matrix)
    assert (result.exit_code, "line 92" in result.stderr, (tmp_path / "data").exists()) == (2, True, False)


def test_it_finds_the_pools_models_by_id_and_names_the_rest(tmp_path, matrix):
    models = MODELS_YAML.replace("  small:", "  mini:").replace("large", "huge")
    config = configured(tmp_path, models=models)
    assert "do not affect routing: large." in run_shunt(tmp_path, "import", matrix).stdout
    with Ledger(config.ledger_path) as ledger:
        estimates = Learner(ledger, config).router.estimates(None, config.custom_pool)
    assert {each.model: each.verdicts for each in estimates} == {"mini": 30, "middle": 30, "huge": 0}
