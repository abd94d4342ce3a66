"""`shunt dashboard`"""

import click

from shunt.config.load import load_config


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="The loopback port.  [default: a free one]")
@click.option("--open/--no-open", "open_browser", default=True, help="Open it in the browser.  [default: open]")
def command(port: int, open_browser: bool) -> None:
    """Serve the dashboard until Ctrl-C. No proxy needs to be running."""
    from shunt.server.dashboard import serve_dashboard

    serve_dashboard(load_config(), open_browser, port=port)
