"""A stand-in for an OpenAI-compatible server, on loopback. Its texts are model-written."""

import json
import re
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from random import Random
from types import SimpleNamespace

HUMAN_WORDS = re.findall(r"\w+", "my bike broke near the shop and we walked home in rain because mother forgot")
MACHINE_WORDS = re.findall(r"\w+", "this journey is a key to the valuable role of our world as it offers us joy")


def prose(random, words, count):
    sentences = []
    while count > 0:
        count -= (length := random.randint(6, 12))
        sentences.append(" ".join(random.choices(words, k=length)).capitalize() + ".")
    return " ".join(sentences)


def human_rows(count, seed=0):
    random = Random(seed)
    return [{"id": f"h{row}", "text": prose(random, HUMAN_WORDS, random.randint(70, 160))} for row in range(count)]


def obedient(prompt):
    random = Random(prompt)
    if prompt.startswith(("Polish", "Rewrite", "Make")):
        words = prompt.split('\n\n"')[1].rstrip('"').split()
        return " ".join(
            random.choice(MACHINE_WORDS) if word.isalpha() and word.islower() and random.random() < 0.3 else word
            for word in words
        )
    return prose(random, MACHINE_WORDS, int(re.search(r"(\d+) words", prompt)[1]))


def error(status, message="no", **more):
    return {"status": status, "body": json.dumps({"error": {"message": message, **more}})}


@contextmanager
def fake_endpoint(answer=obedient):
    """`answer` gets the prompt. It returns the text, or a dict with any of `text`, `status`, `headers`, `body`,
    `finish_reason`, `message` (its other fields), `logprobs`, `usage`, `sleep`, and `missing_bytes`."""
    seen = SimpleNamespace(requests=[], answered=[], open=0, most_open=0, answer=answer)
    lock = threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            with lock:
                seen.requests.append(
                    SimpleNamespace(json=request, headers=self.headers, path=self.path, at=time.time())
                )
                seen.open += 1
                seen.most_open = max(seen.most_open, seen.open)
                reply = seen.answer(request["messages"][0]["content"])
            reply = reply if isinstance(reply, dict) else {"text": reply}
            time.sleep(reply.get("sleep", 0))
            message = {"content": reply.get("text"), **reply.get("message", {})}
            choice = {"message": message, "finish_reason": reply.get("finish_reason", "stop")}
            choice["logprobs"] = reply.get("logprobs")
            body = reply.get("body", json.dumps({"choices": [choice], "usage": reply.get("usage")})).encode()
            with lock:
                seen.open -= 1
                seen.answered += [json.dumps(request)] * (reply.keys() == {"text"} and bool(reply["text"]))
            with suppress(OSError):
                self.send_response(reply.get("status", 200))
                length = len(body) + reply.get("missing_bytes", 0)
                for name, value in {
                    "Content-Type": "application/json",
                    "Content-Length": length,
                    **reply.get("headers", {}),
                }.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        seen.url = f"http://127.0.0.1:{server.server_port}/v1"
        try:
            yield seen
        finally:
            server.shutdown()
