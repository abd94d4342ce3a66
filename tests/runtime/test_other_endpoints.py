"""What is asked of a provider besides a model's reply."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from shunt.config.load import load_config
from shunt.errors import BadInput
from shunt.events import Call
from shunt.upstream.local_windows import with_local_windows

CODEX = {"originator": "codex_exec", "Authorization": "Bearer theirs", "session-id": "s"}


@pytest.fixture
def answering():
    """A server that gives each path the answer that the test has put in `answers`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            server.asked.append(self.path)
            self.send_response(200 if self.path in server.answers else 404)
            self.end_headers()
            self.wfile.write(json.dumps(server.answers.get(self.path)).encode())

        do_GET = do_POST

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answers, server.asked, server.url = {}, [], f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_codexs_billed_services_are_in_the_ledger_and_stop_at_the_budget(shunt, answering):
    image = {"input_tokens": 3000, "input_tokens_details": {"image_tokens": 2000}, "output_tokens": 10_000}
    answering.answers = {
        "/v1/responses": {"output": [], "usage": {"input_tokens": 0, "output_tokens": 0}},
        "/v1/alpha/search": {"output": "Found."},
        "/v1/responses/compact": {"output": [], "usage": {"input_tokens": 10_000, "output_tokens": 1000}},
        "/v1/images/edits": {"data": [], "usage": image},
        "/v1/alpha/notes/v2/read_file": {},
    }
    shunt.write_models({"providers": {"openai": {"base_url": answering.url}}})
    shunt.set_router(budget={"max_session_usd": 0.3})
    server = shunt.serve()
    server.ask(dialect="responses", headers=CODEX)

    def post(path, **body):
        return server.send("POST", f"/v1/{path}", body, CODEX)

    assert post("alpha/search", id="s").json == {"output": "Found."}
    assert post("responses/compact", model="gpt-6.2-sol", input=[]).status == 200
    assert post("images/generations", model="gpt-image-2").status == 404
    assert post("images/edits", model="gpt-image-2").status == 200
    refused = post("images/edits", model="gpt-image-2")
    assert (refused.status, "max_session_usd" in refused.raw.decode()) == (400, True)
    assert post("alpha/notes/v2/read_file").status == 200

    assert answering.asked.count("/v1/images/edits") == 1
    assert [(call.model, call.cost_usd, call.assumed_usd) for call in shunt.await_events(Call, 5, "s")[1:]] == [
        ("web-search", None, 0.01),
        ("gpt-6.2-sol", pytest.approx(0.03), None),
        ("gpt-image-2", 0, None),
        ("gpt-image-2", pytest.approx(0.321), None),
    ]


def test_codex_gets_a_catalog_that_it_can_read_whatever_the_pool(shunt):
    assert shunt.serve().send("GET", "/v1/models?client_version=1", None, CODEX).json["models"] == []


def window_of(shunt, answering, vendor, **given):
    model = {"provider": vendor, "model_id": "qwen"} | given
    shunt.write_models({"providers": {vendor: {"base_url": answering.url}}, "models": {"local": model}})
    return with_local_windows(load_config(environ=shunt.box.environment)).custom_pool.cheapest.context_window


@pytest.mark.parametrize(
    ("vendor", "path", "answer", "window"),
    [
        ("llama.cpp", "/props", {"default_generation_settings": {"n_ctx": 8192}}, 8192),
        ("llama.cpp", "/props", "no object", None),
        ("vllm", "/v1/models", {"data": [{"id": "other"}, {"id": "qwen", "max_model_len": 32768}]}, 32768),
        ("ollama", "/api/show", {"parameters": 'stop "x"\nnum_ctx      65536'}, 65536),
        ("ollama", "/api/ps", {"models": [{"name": "qwen:latest", "context_length": 4096}]}, 4096),
    ],
)
def test_a_local_models_window_is_asked_of_its_server(shunt, answering, vendor, path, answer, window):
    answering.answers = {path: answer}
    assert window_of(shunt, answering, vendor) == window


def test_an_ollama_that_is_down_leaves_the_other_models_working(shunt, answering):
    shunt.set_pool(providers={"ollama": {"base_url": answering.url}}, small={"provider": "ollama"})
    server = shunt.start()
    assert server.ask().decision.startswith("middle")
    assert "leaves small out of the pool" in server.log.read_text()
    assert not [path for path in answering.asked if path.startswith("/v1")]


def test_a_pool_of_only_ollama_needs_a_stated_window_when_it_names_none(shunt, answering):
    assert (window_of(shunt, answering, "ollama", context_window=9000), answering.asked) == (9000, [])
    with pytest.raises(BadInput, match=r"models\.local\.context_window"):
        window_of(shunt, answering, "ollama")
    assert "OLLAMA_CONTEXT_LENGTH" in shunt.invoke("start", "--port", "0").stderr
