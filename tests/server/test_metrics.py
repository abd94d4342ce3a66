from prometheus_client.parser import text_string_to_metric_families

from tests.support.dashboards import dashboard
from tests.support.ledgers import call, session

ODD = 'odd"model\\\n} 1'


def test_metrics_parse_and_hold_the_ledgers_sums_but_no_path_or_id():
    with dashboard() as site:
        site.ledger.append(*session("canary", ODD), call("canary", ODD, cost_usd=None), *session("bench:1", ODD))
        text = site.text("/metrics")
    families = text_string_to_metric_families(text)
    samples = {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}
    assert samples["shunt_calls_total", ODD] == 2
    assert samples["shunt_cost_usd_total", ODD] == 0.01
    assert samples["shunt_calls_cost_unknown_total", ODD] == 1
    assert samples["shunt_tokens_total", "output", ODD] == 2000
    assert samples["shunt_decisions_total", "cold_start"] == samples["shunt_verified_outcomes", "pass"] == 1
    assert "canary" not in text and "/code" not in text
