import pytest

from shunt.ledger.learned import CHECKPOINT, load_router
from shunt.ledger.store import Ledger
from tests.support.routers import Driver


@pytest.mark.parametrize("checkpoint", ["none", "good", "damaged"])
def test_the_router_is_the_same_whatever_the_checkpoint(tmp_path, checkpoint):
    driver = Driver()
    driver.teach("small", "ppfp", 0.1)
    position, state = len(driver.events), driver.router.dump()
    driver.teach("large", "fp", 1.0)
    with Ledger(tmp_path / "ledger.db") as ledger:
        ledger.append(*driver.events)
        if checkpoint != "none":
            ledger.save_checkpoint(CHECKPOINT, position, state if checkpoint == "good" else state[:40])
        router, reached = load_router(ledger, driver.settings)
    assert (router.dump(), reached) == (driver.router.dump(), len(driver.events))
