from shunt.events import Decision

ROUTES = [
    ("POST", "/v1/messages"),
    ("GET", "/"),
    ("GET", "/metrics"),
    ("GET", "/admin/sessions"),
    ("GET", "/v1/models"),
]


def test_web_pages_and_rebound_names_are_refused_on_every_route(shunt, provider):
    server = shunt.start()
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
