"""Runs commands beside an HTTP cache for Bazel on loopback: `with_cache.py PORT JSON-LIST-OF-COMMANDS`."""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

STORED = {}


class Cache(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_PUT(self):
        STORED[self.path] = self.rfile.read(int(self.headers["Content-Length"]))
        self.answer(200, b"")

    def do_GET(self):
        self.answer(200 if self.path in STORED else 404, STORED.get(self.path, b""))

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Cache)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    for command in json.loads(sys.argv[2]):
        subprocess.run(command, check=True)
