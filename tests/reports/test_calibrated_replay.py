import pytest
from msgspec.structs import replace

from shunt.config.load import load_config
from shunt.events import Context
from shunt.ledger.learned import Learner
from shunt.ledger.store import Ledger
from shunt.reports.calibration import calibration_report, write_matrix
from shunt.reports.replay.episode import calibrated_router
from shunt.reports.replay.matrix import read_matrix
from shunt.routing.router import Ask
from tests.support import ledgers
from tests.support.calibrations import runs


@pytest.mark.parametrize(("small", "opening"), [("11110" * 4, "small"), ("10100" * 4, "large")])
def test_replaying_a_calibrations_matrix_as_known_teaches_what_its_ledger_did(tmp_path, small, opening):
    ledgers.use_scripted_pool()
    ledgers.write(*runs("large", "11110" * 4, 1.0), *runs("middle", "10010" * 4, 0.6), *runs("small", small, 0.25))
    config = load_config()
    with Ledger(config.ledger_path) as ledger:
        live = Learner(ledger, config).router
        write_matrix(tmp_path, calibration_report(ledger, config, ledgers.REPOSITORY, "claude"), config.custom_pool, {})
    matrix = read_matrix(tmp_path)
    replayed = calibrated_router(replace(matrix, known=tuple(matrix.tasks)), config.settings, recall=0.0, seed=0)
    ours, theirs = (
        router.opening(Ask(pool, Context("claude", repository, armed=True, can_rescue=True)))
        for router, pool, repository in [
            (live, config.custom_pool, ledgers.REPOSITORY),
            (replayed, matrix.pool, matrix.tasks[0].group),
        ]
    )
    assert (ours.route.model, ours.ladder, ours.note) == (opening, theirs.ladder, theirs.note)
    for own, other in zip(ours.candidates, theirs.candidates, strict=True):
        assert (own.chance, own.cost_usd, own.verdicts) == pytest.approx((other.chance, other.cost_usd, 20))
