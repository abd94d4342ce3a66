"""How a browser gives the token: once in the address or in a form, and from then on in a cookie."""

from aiohttp import web

from shunt.server.offload import private_reply

_COOKIE = "shunt_token"
# It loads nothing, since every other address needs the token.
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>Sign in · Shunt</title>
<h1>Sign in to Shunt</h1>
<p>{problem} Enter the <code>SHUNT_TOKEN</code> that it was started with.</p>
<form><label>Token <input name="token" type="password" required autofocus></label> <button>Sign in</button></form>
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
    problem = "That is not this Shunt's token." if "token" in request.query else "This Shunt needs its token."
    return private_reply(_PAGE.format(problem=problem).encode(), "text/html; charset=utf-8", 401)
