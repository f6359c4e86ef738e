"""The scripted model of every framework's agent, behind OpenAI's chat API.

It is their HTTP proxy too, so that a request for any other host ends here and is noted.
"""

import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from tests.support.ports import free_port


def answer(*cities):
    """It names each city that the conversation has asked about, which shows what the agent remembers."""
    return f"Rooms are free in {' and '.join(cities)}."


class Model(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", free_port()), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.strays = []

    def __enter__(self):
        Thread(target=self.serve_forever).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        if self.path != "/v1/chat/completions":
            self._refuse()
            return
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        cities = re.findall(r"Any rooms in (\w+)\?", json.dumps(request["messages"]))
        if request.get("tools") and request["messages"][-1]["role"] == "user":
            whole = {"tool_calls": [_tool_call(request["tools"][0]["function"], cities[-1])]}
            pieces, reason = [whole], "tool_calls"
        else:
            whole = {"content": answer(*cities)}
            pieces, reason = [{"content": word} for word in re.findall(r"\S+ ?", whole["content"])], "stop"
        if request.get("stream"):
            chunks = [_completion("delta", piece, None) for piece in pieces]
            events = [*chunks, _completion("delta", {"content": ""}, reason), "[DONE]"]
            self._send("text/event-stream", "".join(f"data: {event}\n\n" for event in events))
        else:
            self._send("application/json", _completion("message", whole, reason))

    def _refuse(self):
        self.server.strays.append(self.requestline)
        self.send_error(403)

    do_CONNECT = do_GET = do_HEAD = do_PUT = _refuse

    def _send(self, content_type, body):
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


def _tool_call(tool, city):
    """An agent that has a tool hands it the question."""
    arguments = json.dumps({tool["parameters"]["required"][0]: f"Any rooms in {city}?"})
    function = {"name": tool["name"], "arguments": arguments}
    return {"index": 0, "id": f"call-{city}", "type": "function", "function": function}


def _completion(field, said, finish_reason):
    choice = {"index": 0, field: {"role": "assistant", **said}, "finish_reason": finish_reason}
    return json.dumps(
        {
            "id": "completion",
            "object": "chat.completion.chunk" if field == "delta" else "chat.completion",
            "created": 1,
            "model": "scripted",
            "choices": [choice],
            "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2},
        }
    )
