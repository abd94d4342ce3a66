"""How a browser gives the token: once in the address or in a form, and from then on in a cookie."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from pathlib import Path

from aiohttp import web

from shunt.server.offload import private_reply

_COOKIE = "shunt_token"
# It loads nothing, since every other address needs the token.
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Sign in · Shunt</title>
<style>{style}</style>
<main class="sign-in">
  <form class="card empty">
    {icon}
    <h1>Sign in to Shunt</h1>
    <p class="{tone}">{problem} Enter the <code>SHUNT_TOKEN</code> that it was started with.</p>
    <div class="filters">
      <label>Token <input name="token" type="password" required autofocus></label>
      <button>Sign in</button>
    </div>
  </form>
</main>
</html>
"""


def tokens_in_address(request: web.Request) -> list[str]:
    """A token pasted into the address bar has its `+` read as a space."""
    given = request.query.get("token")
    return [] if given is None else [given, given.replace(" ", "+")]


def tokens_in_cookies(request: web.Request) -> list[str]:
    return [value for name, value in request.cookies.items() if name.startswith(_COOKIE)]


def signed_in(request: web.Request, token: str) -> web.Response:
    """Moves the token from the address bar into a cookie."""
    page = "/" + str(request.rel_url.without_query_params("token")).lstrip("/")
    response = web.Response(status=303, headers={"Location": page})
    # A browser shares cookies between the ports of a host, so each Shunt needs a name of its own.
    port = request.headers.get("Host", "").rpartition(":")[2]
    name = f"{_COOKIE}_{port}" if port.isascii() and port.isdigit() else _COOKIE
    response.set_cookie(name, token, httponly=True, samesite="Lax")
    return response


def wants_a_page(request: web.Request) -> bool:
    return request.method == "GET" and "text/html" in request.headers.get("Accept", "")


def sign_in_page(request: web.Request) -> web.Response:
    was_wrong = "token" in request.query
    problem = "That is not this Shunt's token." if was_wrong else "This Shunt needs its token."
    style = _static("style.css")
    page = _PAGE.format(
        style=style, icon=_static("icon.svg"), tone="warning" if was_wrong else "muted", problem=problem
    )
    reply = private_reply(page.encode(), "text/html; charset=utf-8", 401)
    allowed = f"style-src 'sha256-{b64encode(sha256(style.encode()).digest()).decode()}'"
    policy = reply.headers["Content-Security-Policy"]
    reply.headers["Content-Security-Policy"] = policy.replace("style-src 'self'", allowed)
    return reply


@cache
def _static(name: str) -> str:
    return (Path(__file__).parent / "dashboard" / "static" / name).read_text("utf-8")
