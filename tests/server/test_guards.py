import gzip
import json
import os
import socket
import subprocess
import sys
import zlib
from importlib import import_module
from pathlib import Path

import pytest

from shunt.events import Decision
from shunt.server import peers
from shunt.server.peers import Endpoint
from tests.support.shunt import request_in

linux = pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's own tables")
STRANGER = 54321
CALL_AS_STRANGER = f"""
import http.client, os, sys, encodings.idna
os.setuid({STRANGER})
for method, path in zip(sys.argv[3::2], sys.argv[4::2]):
    connection = http.client.HTTPConnection(sys.argv[1])
    connection.request(method, path, sys.argv[2], {{"Content-Type": "application/json"}})
    answer = connection.getresponse()
    print(answer.status, b"SHUNT_TOKEN" in answer.read())
"""

ROUTES = [
    ("POST", "/v1/messages"),
    ("GET", "/"),
    ("GET", "/metrics"),
    ("GET", "/admin/sessions"),
    ("GET", "/v1/models"),
]


def test_web_pages_and_rebound_names_are_refused_on_every_route(shunt, provider):
    server = shunt.serve()
    port = server.url.rpartition(":")[2]
    strangers = [
        {"Origin": "https://page.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Host": "localhost.page.example", "Origin": "http://localhost.page.example"},
        {"Host": f"127.0.0.1.page.example:{port}"},
    ]
    for method, path in [*ROUTES, ("GET", "/health"), ("OPTIONS", "/v1/messages")]:
        for headers in strangers:
            answer = server.send(method, path, {} if method == "POST" else None, headers)
            assert (answer.status, answer.headers["Access-Control-Allow-Origin"]) == (403, None)
    assert server.ask(headers={"Content-Type": "text/plain"}).status == 403
    assert provider.requests == []

    for host in (f"localhost:{port}", f"[::1]:{port}"):
        assert server.ask(headers={"Host": host, "Origin": f"http://{host}"}).status == 200


def test_with_a_token_every_route_but_health_needs_it_and_it_never_goes_upstream(shunt, provider):
    shunt.write_models({})
    server = shunt.start(SHUNT_TOKEN="open-sesame", ANTHROPIC_API_KEY="own-key")
    for method, path in ROUTES:
        for headers in ({}, {"X-Shunt-Token": "open-sesam"}, {"x-api-key": "é"}):
            assert server.send(method, path, {} if method == "POST" else None, headers).status == 401
    assert server.send("GET", "/health").status == 200
    assert shunt.events(Decision) == []

    cookie = server.send("GET", "/?token=open-sesame").headers["Set-Cookie"]
    assert "HttpOnly" in cookie
    for headers in (
        {"X-Shunt-Token": "open-sesame", "Host": "shunt.internal"},
        {"x-api-key": "open-sesame"},
        {"Authorization": "Bearer open-sesame"},
        {"Cookie": cookie.partition(";")[0]},
    ):
        assert server.ask(headers=headers).status == 200

    assert [seen.headers["x-api-key"] for seen in provider.requests] == ["own-key"] * 4
    assert "sesame" not in repr([seen.headers for seen in provider.requests]) + server.summary


def as_stranger(url, routes):
    body, parts = json.dumps(request_in("messages")), [part for route in routes for part in route]
    command = [sys.executable, "-c", CALL_AS_STRANGER, url.removeprefix("http://").rstrip("/"), body, *parts]
    return subprocess.check_output(command, text=True).splitlines()


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="only root can become another user")
def test_with_no_token_another_user_gets_only_the_health_check(shunt, provider):
    server = shunt.start()
    routes = [*ROUTES, ("POST", "/admin/sessions/s/feedback")]
    assert as_stranger(server.url, [*routes, ("GET", "/health")]) == ["403 True"] * len(routes) + ["200 False"]
    assert provider.requests == []
    assert server.ask().status == 200

    dashboard = shunt.spawn("dashboard", "--no-open", stdout=subprocess.PIPE)
    url = next(word for word in dashboard.stdout.readline().split() if word.startswith("http://"))
    assert as_stranger(url, [("GET", "/")]) == ["403 True"]


@linux
@pytest.mark.parametrize(
    ("host", "dialled"), [("127.0.0.1", "127.0.0.1"), ("127.0.0.1", "::ffff:127.0.0.1"), ("::1", "::1")]
)
def test_every_way_of_finding_a_connections_owner_agrees_and_a_closed_one_has_none(host, dialled):
    try:
        listener = socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        client = socket.create_connection((dialled, listener.getsockname()[1]))
    except OSError:
        pytest.skip("no IPv6")
    with listener, listener.accept()[0] as served:
        ends = Endpoint.of(served.getpeername()), Endpoint.of(served.getsockname())
        ways = (peers.owner_by_sock_diag, peers.owner_by_proc, peers.is_held_by_own_process)
        assert [way(*ends) for way in ways] == [os.geteuid(), os.geteuid(), True]
        assert peers.owner_by_sock_diag(ends[1], ends[0]._replace(port=1)) is None
        client.close()
        assert [way(*ends) for way in ways] == [None, None, False]


def compressed(encoding, data):
    if encoding in ("gzip", "deflate"):
        return (gzip if encoding == "gzip" else zlib).compress(data, 1)
    if encoding == "br":
        return pytest.importorskip("brotli").compress(data, quality=1)
    return (
        import_module("compression.zstd") if sys.version_info >= (3, 14) else pytest.importorskip("backports.zstd")
    ).compress(data)


@linux
@pytest.mark.parametrize("encoding", ["gzip", "deflate", "zstd", "br"])
def test_a_compressed_body_is_served_and_refused_at_the_limit_without_being_inflated(shunt, encoding):
    small, large = (compressed(encoding, data) for data in (json.dumps(request_in("chat")).encode(), bytes(160 << 20)))
    server, headers = shunt.start(), {"Content-Encoding": encoding}

    def peak_megabytes():
        return int(Path(f"/proc/{server.process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024

    assert server.send("POST", "/v1/chat/completions", small, headers).status == 200
    before = peak_megabytes()
    assert server.send("POST", "/v1/chat/completions", large, headers).status == 413
    assert peak_megabytes() - before < 90
