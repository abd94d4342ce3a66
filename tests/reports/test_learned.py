import pytest

from shunt.config.load import load_config
from shunt.ledger.learned import CHECKPOINT, Learner
from shunt.ledger.store import Ledger
from tests.support.routers import Driver


@pytest.mark.parametrize("checkpoint", ["none", "good", "damaged"])
def test_the_router_is_the_same_whatever_the_checkpoint(tmp_path, checkpoint):
    driver, config = Driver(), load_config()
    driver.teach("small", "ppfp", 0.1)
    with Ledger(tmp_path / "ledger.db") as ledger:
        ledger.append(*driver.events)
        if checkpoint != "none":
            Learner(ledger, config).save(ledger)
        if checkpoint == "damaged":
            position, state = ledger.load_checkpoint(CHECKPOINT)
            ledger.save_checkpoint(CHECKPOINT, position, state[:40])
        driver.teach("large", "fp", 1.0)
        ledger.append(*driver.events[ledger.position() :])
        learner = Learner(ledger, config)
    assert (learner.router.dump(), learner.position) == (driver.router.dump(), len(driver.events))
