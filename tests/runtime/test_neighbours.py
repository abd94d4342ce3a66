import json
from contextlib import ExitStack, closing

import pytest

from shunt.ledger.store import Ledger
from shunt.routing.router import Neighbour
from shunt.runtime.neighbours import EMBED_BATCH, Neighbours, reindex
from shunt.upstream.embedder import Embedder
from tests.support import ledgers
from tests.support.configs import configured, run_shunt
from tests.support.matrices import topic, write_embedder, write_matrix


@pytest.fixture
def configure(tmp_path):
    def with_settings(**knn):
        usual = {"model": str(tmp_path / "model"), "k": 3}
        return configured(tmp_path, router=json.dumps({"router": {"knn": usual | knn}}))

    write_embedder(tmp_path / "model")
    return with_settings


@pytest.fixture
def ledger(configure):
    with Ledger(configure().ledger_path) as opened:
        yield opened


@pytest.fixture
def start(configure):
    def started(**knn):
        neighbours = stack.enter_context(closing(Neighbours(configure(**knn))))
        return neighbours, neighbours.start()

    with ExitStack() as stack:
        yield started


def work(neighbours, ledger, sessions):
    for number in range(sessions):
        neighbours.find(f"s{number}", topic(number))
        ledger.append(*ledgers.session(f"s{number}", outcome="fail" if number % 2 else "pass"))
    neighbours.refresh()


def test_it_finds_how_models_did_on_similar_tasks_also_after_a_restart(start, ledger):
    neighbours, warning = start()
    work(neighbours, ledger, 80)
    for index, trouble in [(neighbours, warning), start()]:
        assert trouble is None
        assert index.find("new", "a mutex in the thread") == (Neighbour("small", False, recall=0.15),) * 3
        assert index.find("newer", "the button") == (Neighbour("small", True, recall=0.15),) * 3


def test_a_task_counts_by_its_last_outcome_and_not_without_one(start, ledger):
    neighbours, _ = start()
    work(neighbours, ledger, 1)
    neighbours.find("unjudged", "css")
    ledger.append(*ledgers.session("unjudged", outcome="none"), ledgers.verdict("s0", "fail", source="person"))
    neighbours.refresh()
    assert neighbours.find("new", "css") == (Neighbour("small", False),)


@pytest.mark.parametrize("change", ["max_chars", "weights"])
def test_on_a_mismatch_it_serves_without_neighbours_until_reindexed(tmp_path, start, ledger, change):
    work(start()[0], ledger, 6)
    if change == "weights":
        write_embedder(tmp_path / "model", scale=2.0)
    neighbours, warning = start(max_chars=50) if change == "max_chars" else start()
    assert "shunt reindex" in warning
    assert neighbours.find("new", "css") is None
    assert json.loads(run_shunt(tmp_path, "reindex", "--json").stdout) == {"tasks": 7, "embedded": 6}
    neighbours.refresh()
    assert neighbours.find("newer", "css") == (Neighbour("small", True, recall=0.15),) * 3


def test_an_interrupted_reindex_goes_on_where_it_stopped(tmp_path, start, configure, ledger):
    work(start()[0], ledger, EMBED_BATCH + 4)
    next(reindex(ledger, Embedder(configure(max_chars=50).settings.knn)))
    assert start(max_chars=50)[0].find("new", "css") is None
    assert json.loads(run_shunt(tmp_path, "reindex", "--json").stdout)["embedded"] == 4


def test_without_a_model_it_warns_and_keeps_the_text_for_later(tmp_path, start, ledger):
    neighbours, warning = start(model=str(tmp_path / "nowhere"))
    assert "Cannot load the embedding model" in warning
    work(neighbours, ledger, 2)
    assert "no embedding yet: 2" in start()[1]


def test_text_is_stored_redacted_and_can_be_wiped_from_the_file(tmp_path, start, ledger):
    def on_disk():
        return b"".join(path.read_bytes() for path in (tmp_path / "data").iterdir())

    neighbours, _ = start()
    work(neighbours, ledger, 4)
    neighbours.find("secret", "the walrus \ud800 uses sk-abcdefghijklmnop1234")
    assert b"walrus" in on_disk() and b"abcdefghijklmnop" not in on_disk()
    position = ledger.position()
    assert "5 tasks" in run_shunt(tmp_path, "reindex", "--clear").stdout
    assert b"walrus" not in on_disk() and ledger.position() == position
    neighbours.refresh()
    assert neighbours.find("new", "css") == ()


def test_the_server_routes_by_the_tasks_of_an_imported_matrix(tmp_path, shunt):
    shunt.set_router(strategy="knn", knn={"model": str(write_embedder(tmp_path / "model"))})
    assert shunt.invoke_json("import", str(write_matrix(tmp_path / "matrix", 60, text=topic)))["imported"] == 180
    server = shunt.serve()
    assert server.ask("Change the button colour").decision == "small; reason=neighbours"
    assert server.ask("Find the deadlock between a thread and its mutex").decision == "middle; reason=neighbours"
