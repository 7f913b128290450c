"""Enough of the Hub's HTTP interface, on loopback, for the real client to push a model and load it."""

import base64
import json
import re
import threading
from contextlib import contextmanager
from hashlib import sha1
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlparse

REPO = "team/detector"


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_args):
        pass

    def reply(self, content, status=200, headers=None):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    @property
    def commit(self):
        return f"{len(self.server.commits):040x}"

    def do_POST(self):
        body, hub = self.rfile.read(int(self.headers["Content-Length"])), self.server
        url = f"{hub.endpoint}/{REPO}"
        if hub.fails_once and hub.fails_once in self.path:
            hub.fails_once = None
            self.reply(b"<html><h1>502 Bad Gateway</h1></html>", 502, {"Content-Type": "text/html"})
        elif "validate-yaml" in self.path:
            self.reply({})
        elif self.headers["Authorization"] != f"Bearer {hub.token}":
            self.reply({"error": "Invalid credentials"}, 401)
        elif "/preupload/" in self.path:
            files = json.loads(body)["files"]
            self.reply({"files": [file | {"uploadMode": "regular", "shouldIgnore": False} for file in files]})
        elif "/commit/" in self.path:
            lines = list(map(json.loads, body.splitlines()))
            for gone in (line["value"]["path"] for line in lines if line["key"] == "deletedFile"):
                del hub.files[gone]
            added = [line["value"] for line in lines if line["key"] == "file"]
            hub.commits.append({file["path"]: base64.b64decode(file["content"]) for file in added})
            hub.files.update(hub.commits[-1])
            self.reply({"commitUrl": f"{url}/commit/{self.commit}", "commitOid": self.commit})
        else:
            self.reply({"url": url})

    def do_GET(self):
        path, files = unquote(urlparse(self.path).path), self.server.files
        headers = {"X-Repo-Commit": self.commit}
        if (match := re.fullmatch(f"/{REPO}/resolve/[^/]+/(.+)", path)) and match[1] in files:
            self.reply(files[match[1]], headers=headers | {"ETag": f'"{sha1(files[match[1]]).hexdigest()}"'})
        elif re.fullmatch(f"/api/models/{REPO}/tree/[^/]+", path):
            oids = {name: sha1(data).hexdigest() for name, data in files.items()}
            self.reply([{"type": "file", "path": name, "size": len(files[name]), "oid": oids[name]} for name in files])
        elif re.fullmatch(f"/api/models/{REPO}(/revision/.+)?", path):
            siblings = [{"rfilename": name} for name in files]
            self.reply({"id": REPO, "sha": self.commit, "private": False, "siblings": siblings})
        else:
            self.reply({"error": "Not found"}, 404, headers | {"X-Error-Code": "EntryNotFound"})

    do_HEAD = do_GET


@contextmanager
def fake_hub(token):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as hub:
        hub.token, hub.files, hub.commits = token, {}, []
        hub.fails_once = None  # a part of the path of the request that a proxy answers instead
        hub.endpoint = f"http://127.0.0.1:{hub.server_port}"
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        try:
            yield hub
        finally:
            hub.shutdown()
