"""A server of OpenAI's chat completions on loopback, which gives the answers that a test sets."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class ModelServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        #: Each is text, (a tool's name, its arguments), an HTTP status or bytes. The last repeats.
        self.answers = []
        self.requests, self.keys = [], set()

    @property
    def env(self):
        return {"ODS__AGENT__MODEL": "scripted", "ODS__AGENT__BASE_URL": self.url}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        server.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        server.keys.add(self.headers["Authorization"])
        answer = server.answers[min(len(server.requests), len(server.answers)) - 1]
        body = answer if isinstance(answer, bytes) else json.dumps(_completion(answer)).encode()
        is_found = self.path == "/v1/chat/completions"
        self.send_response(answer if isinstance(answer, int) else 200 if is_found else 404)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


def _completion(answer):
    if isinstance(answer, int):
        return {"error": {"message": "no"}}
    message, reason = {"role": "assistant", "content": answer}, "stop"
    if isinstance(answer, tuple):
        function = {"name": answer[0], "arguments": json.dumps(answer[1])}
        call = {"id": "call", "type": "function", "function": function}
        message, reason = {"role": "assistant", "content": None, "tool_calls": [call]}, "tool_calls"
    return {
        "id": "answer",
        "object": "chat.completion",
        "created": 1,
        "model": "scripted",
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
        "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2},
    }


@contextmanager
def model_server(*answers):
    with ModelServer() as server:
        server.answers = list(answers)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()
