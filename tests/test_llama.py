"""Every pair of dialects against a real model server. The model is tiny, and makes no tool calls."""

import http.client
import socket
import subprocess
from contextlib import suppress

import pytest

from shunt.events import Call
from tests.support.sandbox import TOOLS
from tests.support.sdks import sdk_answers
from tests.support.shunt import PATHS, Server, eventually

pytestmark = pytest.mark.llama


@pytest.fixture(scope="module")
def llama_url():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    model = TOOLS / "models/SmolLM2-135M-Instruct.gguf"
    argv = [TOOLS / "llama/bin/llama-server", "--model", model, "--port", str(port), "--temp", "0", "--threads", "1"]

    def is_ready():
        with suppress(OSError, http.client.HTTPException):
            return Server(f"http://127.0.0.1:{port}").send("GET", "/health").status == 200

    with subprocess.Popen(argv, env={}, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            eventually(is_ready, 120)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()


@pytest.mark.parametrize("dialect", PATHS)
def test_each_sdk_gets_a_real_models_answer_in_each_dialect(shunt, llama_url, dialect):
    provider = {"llama.cpp": {"base_url": llama_url, "dialects": [dialect]}}
    shunt.write_models({"providers": provider, "models": {"smol": {"provider": "llama.cpp"}}})

    answers = list(sdk_answers(shunt.start().url, "What is the capital of France?"))

    assert ["Paris" in answer for answer in answers] == [True] * 6
    calls = shunt.await_events(Call, 6)
    assert {(call.dialect, call.ending) for call in calls} == {(dialect, "completed")}
    assert all(call.usage.output_tokens for call in calls) and calls[-1].usage.cache_read_tokens
