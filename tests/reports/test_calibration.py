import csv
import json
import random
import shlex

import msgspec
import pytest

from benchmarks import calibration_intervals
from shunt.config.load import load_config
from shunt.errors import BadInput
from shunt.ledger import calibration
from shunt.ledger.store import Ledger
from shunt.pool import Model, Pool, Pricing, Provider, Route
from shunt.reports.calibration import (
    calibration_lines,
    calibration_report,
    check_matrix_folder,
    intervals,
    write_matrix,
)
from shunt.reports.calibration.intervals import Pairs
from shunt.reports.replay.matrix import read_matrix
from shunt.reports.shares import share
from tests.support import ledgers
from tests.support.calibrations import run, runs
from tests.support.ledgers import NOW, REPOSITORY, command, write


@pytest.fixture(autouse=True)
def pool():
    ledgers.use_scripted_pool()
    return load_config().custom_pool


def report(*events):
    write(*events)
    config = load_config()
    with Ledger(config.ledger_path) as ledger:
        return calibration_report(ledger, config, REPOSITORY, "claude")


def text(found):
    return " ".join(" ".join(calibration_lines(found)).split())


def test_json_has_each_routes_tries_and_the_recall():
    events = [*runs("large", "1110", 0.5), *runs(Route("small", "low"), "1100", 0.25, caught=True)]
    found = msgspec.to_builtins(report(*events))
    assert {name: (each["solved"], each["tried"], each["cost_usd"]) for name, each in found["routes"].items()} == {
        "large": (3, 4, 2.0),
        "small:low": (2, 4, 1.0),
    }
    assert found["routes"]["small:low"]["cost_per_solved_usd"] == 0.5
    assert (found["recall"], found["cost_usd"], found["reference"]) == (2 / 3, 3.0, "large")


def test_a_run_with_no_grade_and_one_that_was_repeated_cost_money_and_are_no_tries():
    found = report(*run(0, "large", False, 1.0), *run(0, "large", None, 2.0), *run(0, "large", True, 4.0))
    assert [(each.solved, each.tried, each.cost_usd) for each in found.routes.values()] == [(1, 1, 4.0)]
    assert (found.cost_usd, found.recall) == (7.0, None)
    assert "$3.00 went on task statements, and on runs cut short" in text(found)


def test_another_agents_and_another_repositorys_tries_stay_apart():
    write(*run(0, "large", True), *run(0, "large", False, agent="codex"), *run(0, "large", False, repository="/b"))
    with Ledger(load_config().ledger_path) as ledger:
        assert [each.solved for each in calibration.tries(ledger, REPOSITORY, "claude")] == [True]
        assert calibration.calibrated(ledger) == [("/b", "claude"), (REPOSITORY, "codex"), (REPOSITORY, "claude")]


def test_an_unknown_cost_stays_unknown_and_the_other_tasks_still_compare():
    found = report(*runs("large", "111111"), *runs("small", "111111"), *run(0, "small", True, None))
    small = found.routes["small"]
    assert (small.cost_usd, small.cost_per_solved_usd, found.cost_usd) == (None,) * 3
    assert (small.against_reference.cost_tasks, small.against_reference.cost_ratio) == (5, 1)
    assert "That leaves out 1 task on which a call's cost is unknown." in text(found)
    assert "Total cost: $0.12 + 1 unknown." in text(found)


def test_a_route_is_compared_only_on_the_tasks_that_both_met_under_one_statement():
    events = [*runs("large", "1111110000", 1.0), *runs("small", "111111", 0.25), *run(0, "small", False, statement="b")]
    compared = report(*events).routes["small"].against_reference
    assert (compared.tasks, compared.solved_difference.value, compared.cost_ratio) == (5, 0, 0.25)


def test_routes_that_solved_everything_are_not_called_equal():
    found = report(*runs("large", "1" * 8), *runs("small", "1" * 8))
    assert found.routes["small"].against_reference.solved_difference.low < -0.25
    assert "small: 8 tasks cannot tell it apart from the reference" in text(found)
    assert "About 160 tasks would show a gap of 10 points." in text(found)


def test_a_few_tasks_do_not_tell_how_many_would_be_enough():
    assert "would show" not in text(report(*runs("large", "11"), *runs("small", "11")))


def test_a_route_that_solved_nothing_is_worse_and_has_no_cost_per_solved_task():
    found = report(*runs("large", "1" * 8), *runs("small", "0" * 8))
    assert found.routes["small"].cost_per_solved_usd is None
    assert "small did worse than the reference on the same 8 tasks, by -100 points" in text(found)


def test_routes_that_fail_the_same_tasks_do_not_narrow_the_recall():
    alone = report(*runs("large", "0000")).recall_interval
    assert report(*runs("small", "0000"), *runs("middle", "0000")).recall_interval == alone


@pytest.mark.parametrize(
    ("events", "said"), [([], "No run has been graded yet"), (runs("small", "1"), "The reference has no graded run")]
)
def test_a_calibration_that_has_hardly_begun_says_so(events, said):
    assert said in text(report(*events))


def test_the_report_says_where_sessions_will_now_open():
    found = report(*runs("large", "10" * 15, 1.0), *runs("middle", "0" * 30, 0.5), *runs("small", "1" * 30, 0.1))
    assert (found.effect.opened_on.model, found.effect.opens_on.model) == ("large", "small")
    assert "Sessions here now start on small. Without these results they would start on large." in text(found)


def test_a_cheap_route_that_fails_changes_nothing():
    found = report(*runs("large", "1" * 12, 1.0), *runs("small", "0" * 12, 0.1))
    assert "Sessions here still start on large" in text(found)


def test_a_reference_that_has_left_the_pool_still_has_its_results():
    found = report(*runs("gone", "10", reference=Route("gone")))
    assert (found.routes["gone"].solved, found.effect) == (1, None)


def test_the_share_matches_newcombes_published_examples():
    for solved, tried, low, high in [(81, 263, 0.2535, 0.3682), (0, 20, 0, 0.2005), (1, 29, 0.0018, 0.1963)]:
        found = share(solved / tried, tried)
        assert (round(found.low, 4), round(found.high, 4)) == (low, high)


@pytest.mark.parametrize(("size", "chances"), [(5, (0.6, 0.8)), (12, (0.99, 0.99)), (20, (0.3, 0.8))])
def test_the_intervals_hold_the_truth(size, chances):
    assert min(calibration_intervals.coverage(size, chances, 0.8, trials=200).values()) > 0.92


def test_the_tasks_said_to_be_needed_do_show_the_gap():
    rng, seen = random.Random(0), Pairs(both=18, only_route=2, only_reference=6, neither=4)
    needed = intervals.tasks_to_show(4 / 30, seen)
    samples = (rng.choices(range(4), seen, k=needed) for _ in range(300))
    shown = [intervals.difference(Pairs(*map(each.count, range(4)))).high < 0 for each in samples]
    assert 0.75 < sum(shown) / 300 < 0.95


def test_calibration_is_in_none_of_the_users_figures(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    write(*ledgers.session(reference="large", worktree=None))
    asked = [["sessions"], ["explain", "last"], ["status"], ["report"], ["spend"]]

    def figures():
        health = command("health", "--json")
        with Ledger(load_config().ledger_path) as ledger:
            budget = ledger.spent_since(NOW)
        found = [command(*each, "--json") for each in asked]
        found[-1].pop("calibration", None)
        return [*found, budget, *(health[block] for block in ("verification", "propensity_support", "cost"))]

    before = figures()
    write(*runs("large", "10"), *runs("small", "01"))
    assert figures() == before
    listed = command("sessions", "--calibration", "--json")
    assert len(listed) == 4
    assert command("explain", listed[0]["short_id"], "--json")["decisions"][0]["reason"] == "calibration"


def test_the_matrix_replays_with_the_command_that_is_given(pool, tmp_path):
    found = report(*runs("large", "111101", 1.0), *runs("small", "101100", 0.25))
    (line,) = write_matrix(tmp_path / "my out", found, pool, {"commit0": 'Say "é"\n\u2028twice'})
    replayed = command(*shlex.split(line.partition("shunt ")[2]), "--seeds", "1", "--json")
    assert {name: (each["pass_rate"], each["cost_usd"]) for name, each in replayed["models"].items()} == {
        "large": (5 / 6, 6.0),
        "small": (0.5, 1.5),
    }
    assert read_matrix(tmp_path / "my out").tasks[0].text == 'Say "é"\n\u2028twice'


def test_the_matrix_leaves_out_what_would_make_a_gap(pool, tmp_path):
    events = [*runs("large", "1" * 10), *runs("middle", "1" * 10), *runs("small", "000"), *run(9, "middle", True, None)]
    lines = write_matrix(tmp_path, report(*events), pool, {})
    read_matrix(tmp_path).require_complete()
    assert "9 tasks by 2 routes" in lines[0]
    assert lines[1].endswith("Left out: small, 1 task.")


@pytest.mark.parametrize(("sent", "name"), [("high", "large:high"), ("low", "large@default"), (None, "large@default")])
def test_a_route_that_leaves_the_effort_to_the_agent_can_stand_beside_one_that_sets_it(pool, tmp_path, sent, name):
    write_matrix(tmp_path, report(*runs("large", "11", sent=sent), *runs(Route("large", "low"), "10")), pool, {})
    replayed = command("replay", str(tmp_path), "--seeds", "1", "--json")["models"]
    assert {route: each["pass_rate"] for route, each in replayed.items()} == {name: 1, "large:low": 0.5}


def test_a_models_name_is_no_formula_in_a_spreadsheet(tmp_path):
    name = '=HYPERLINK("x","y")'
    pool = Pool((Model(name, Provider("local", {}), name, Pricing(1, 2)),))
    write_matrix(tmp_path, report(*runs(name, "10", reference=Route(name))), pool, {})
    read_matrix(tmp_path).require_complete()
    for file in ("outcomes.csv", "prices.csv"):
        assert {row["model"] for row in csv.DictReader((tmp_path / file).read_text().splitlines())} == {f"'{name}"}


def test_a_matrix_is_written_over_only_if_a_calibration_wrote_it(pool, tmp_path):
    write_matrix(tmp_path, report(*runs("large", "1")), pool, {})
    write_matrix(tmp_path, report(*runs("large", "11")), pool, {})
    assert len(read_matrix(tmp_path).tasks) == 2
    (tmp_path / "tasks.jsonl").write_text(json.dumps({"id": "mine", "group": "g"}))
    with pytest.raises(BadInput, match="was not written by"):
        check_matrix_folder(tmp_path)
    with pytest.raises(BadInput, match="is no folder"):
        check_matrix_folder(tmp_path / "tasks.jsonl" / "out")
