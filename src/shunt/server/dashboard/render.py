"""Turns a page's values into HTML. Every value is escaped, and no template may opt out of that."""

import time
from collections.abc import Mapping
from datetime import datetime
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined

from shunt.config.load import Config
from shunt.errors import ShuntError
from shunt.ledger.store import Ledger
from shunt.reports import control, outlook, reasons, refreshes, saving, story, team_words, words
from shunt.reports.allocation.rules import CLASS_WORDS
from shunt.reports.calibration import text as calibration
from shunt.server.dashboard.pages import PAGES, Visit

_templates = Environment(
    loader=PackageLoader("shunt.server.dashboard"),
    autoescape=True,
    undefined=StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals.update(
    words=words,
    told=story,
    reasons=reasons,
    savings=saving,
    control=control,
    outlooks=outlook,
    calibration=calibration,
    refreshes=refreshes,
    class_words=CLASS_WORDS,
    team=team_words,
)
_templates.filters.update(
    dollars=words.dollars,
    percent=words.percent,
    counted=words.count,
    brief=words.brief,
    number=lambda value: f"{value:,.0f}",
    ago=lambda at: words.ago(at, time.time()),
    clock=lambda at: f"{datetime.fromtimestamp(at):%H:%M:%S}",
    span=lambda value: f"{value:.2f}%",
    segment=lambda text: quote(text, safe=""),
)


def render_page(
    page: str, config: Config, session: str, query: Mapping[str, str], *, accept_feedback: bool, notice: str | None
) -> tuple[int, bytes]:
    """Returns the status and the HTML. An error is a page too."""
    status, position = 200, None
    try:
        with Ledger(config.ledger_path) as ledger:
            # Read first: an event that lands while the page is made then brings one more refresh, not one too few.
            position = ledger.position()
            template, values = PAGES[page](Visit(ledger, config, session, query))
    except ShuntError as error:
        status, template, values = error.status, "error", {"message": str(error)}
    html = _templates.get_template(f"{template}.html").render(
        values,
        page=page,
        query={name: value for name, value in query.items() if value},
        position="" if page == "team" else None if template == "counting" else position,
        in_team=bool(config.team_url),
        accept_feedback=accept_feedback,
        notice=notice,
    )
    return status, html.encode(errors="replace")
