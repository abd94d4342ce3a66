import json

import pytest
from msgspec.structs import replace

from shunt.reports.replay.episode import play
from shunt.reports.replay.matrix import read_matrix
from shunt.routing.settings import RoutingSettings
from tests.support.configs import run_shunt, write_config
from tests.support.matrices import topic, write_embedder, write_matrix


def policies(root, *options):
    result = run_shunt(root, "replay", root / "matrix", "--json", "--seeds", 2, *options)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)["policies"]


def totals(policy):
    return policy["pass_rate"], round(policy["cost_usd"], 6), policy["attempts"]


def test_each_policy_pays_for_the_runs_that_it_asks_for(tmp_path):
    write_matrix(tmp_path / "matrix")
    found = policies(tmp_path, "--recall", 1)
    assert totals(found["always_cheap"]) == (0.5, 1.0, 10)
    assert totals(found["always_frontier"]) == (1.0, 5.0, 10)
    assert totals(found["price_cascade"]) == (1.0, 2.5, 15)
    assert totals(found["oracle"]) == (1.0, 2.0, 10)
    assert found["always_cheap"]["pass_rate_interval"] == pytest.approx([0.2366, 0.7634], abs=1e-4)
    assert policies(tmp_path, "--recall", 1) == found
    assert not (tmp_path / "data").exists()


def test_a_failure_that_the_tests_miss_ends_the_task_unsolved(tmp_path):
    write_matrix(tmp_path / "matrix")
    assert totals(policies(tmp_path, "--recall", 0)["price_cascade"]) == (0.5, 1.0, 10)


def test_it_follows_the_settings_and_the_chosen_models(tmp_path):
    write_matrix(tmp_path / "matrix")
    assert totals(policies(tmp_path, "--models", "middle, small")["always_frontier"]) == (1.0, 3.0, 10)
    write_config(tmp_path, router="router: {rescue: {max_models: 2}}")
    assert totals(policies(tmp_path, "--recall", 1)["price_cascade"]) == (1.0, 3.5, 15)


def test_the_planner_learns_to_skip_a_rung_that_never_works(tmp_path):
    write_matrix(tmp_path / "matrix", 150, lambda task, model: model == "large" or (model, task % 5) == ("small", 0))
    found = policies(tmp_path, "--recall", 0.7)
    assert found["session_cascade"]["pass_rate"] > 0.9 > 0.7 > found["price_cascade"]["pass_rate"]
    assert found["session_cascade"]["cost_per_solved_usd"] < 0.7 * found["price_cascade"]["cost_per_solved_usd"]


def test_a_policy_sees_only_the_cells_that_it_pays_for(tmp_path):
    class Counting(dict):
        reads = 0

        def __getitem__(self, key):
            self.reads += 1
            return super().__getitem__(key)

    matrix = read_matrix(write_matrix(tmp_path / "matrix", 40))
    results = Counting(matrix.results)
    finished = list(play(replace(matrix, results=results), RoutingSettings(), 0.7, 0))
    assert results.reads == sum(each.attempts for each in finished) < len(results)


def test_knn_uses_task_text_where_it_tells_tasks_apart(tmp_path):
    write_matrix(tmp_path / "matrix", 200, text=topic)
    write_config(tmp_path, router=f"router: {{knn: {{model: '{write_embedder(tmp_path / 'model')}'}}}}")
    found = policies(tmp_path, "--knn", "--recall", 1)
    assert found["knn_semantic_cascade"]["pass_rate"] == 1
    assert found["knn_semantic_cascade"]["cost_usd"] < 0.9 * found["session_cascade"]["cost_usd"]


def test_by_default_a_model_whose_failures_the_tests_miss_does_not_cost_pass_rate(tmp_path):
    write_matrix(tmp_path / "matrix", 200, lambda task, model: task % 7 == 0 if model == "small" else task % 5 > 0)
    found = policies(tmp_path, "--models", "small,large")
    assert found["session_cascade"]["pass_rate"] > 0.77 > 0.4 > found["price_cascade"]["pass_rate"]


def test_known_tasks_teach_the_router_and_are_not_scored(tmp_path):
    write_matrix(tmp_path / "matrix", 100, lambda task, model: task % 5 > 0)
    found = policies(tmp_path, "--known", 60)
    assert found["always_frontier"]["attempts"] == 40
    assert found["session_cascade"]["cost_usd"] < 0.5 * found["always_frontier"]["cost_usd"]


def test_published_results_lead_it_to_a_cheaper_effort(tmp_path):
    folder = write_matrix(tmp_path / "matrix", 20)
    costs = {"low": 0.2, "high": 1}
    runs = [f"t{task},large,{effort},1,{cost}" for task in range(20) for effort, cost in costs.items()]
    (folder / "outcomes.csv").write_text("\n".join(["task_id,model,effort,passed,cost_usd", *runs]))
    spent = {}
    for low in (70, 20):
        rows = [f"{name},large,low,{low},0.2\n{name},large,high,70,1\n{name},other,,50," for name in "abcdef"]
        (folder / "published.csv").write_text("\n".join(["benchmark,model,effort,score_pct,cost_usd", *rows]))
        found = json.loads(run_shunt(tmp_path, "replay", folder, "--json", "--reference", "large:high").stdout)
        assert (found["reference"], list(found["models"])) == ("large:high", ["large:low", "large:high"])
        spent[low] = found["policies"]["session_cascade"]["cost_usd"]
    assert spent[70] < 10 and spent[20] == 20


def test_it_prints_a_table_and_plots(tmp_path):
    result = run_shunt(tmp_path, "replay", write_matrix(tmp_path / "a$b$"), "--plot", tmp_path / "plot.svg")
    assert "50.0% (23.7% to 76.3%)" in result.stdout and "middle alone" in result.stdout
    assert "favours strategies that retry" in result.stdout
    assert "session_cascade" in (tmp_path / "plot.svg").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--recall", "70"], "from 0 to 1"),
        (["--recall", "nan"], "from 0 to 1"),
        (["--models", "smal"], "Did you mean small?"),
        (["--models", ","], "names no model"),
        (["--knn"], "needs task text"),
        (["--plot", "plot.doc"], ".png"),
        (["--known", "10"], "leaves no task to score"),
        (["--reference", "large:high"], "Did you mean large?"),
    ],
)
def test_a_bad_option_is_explained(tmp_path, options, message):
    result = run_shunt(tmp_path, "replay", write_matrix(tmp_path / "matrix"), *options)
    assert (result.exit_code, message in result.stderr) == (2, True)
