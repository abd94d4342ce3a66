"""A decision service on loopback that always gives one depth."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer


@contextmanager
def judging(depth):
    asked = []
    probabilities = dict.fromkeys(["lower", "baseline", "higher"], 0.15) | {depth: 0.7}
    answer = {
        "model": "judge",
        "answers": {"depth": {"choice": depth, "confidence": 0.55, "probabilities": probabilities}},
    }

    class Judge(BaseHTTPRequestHandler):
        def do_POST(self):
            asked.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    with HTTPServer(("127.0.0.1", 0), Judge) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/", asked
        server.shutdown()
