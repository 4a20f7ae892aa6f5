"""Runs a command beside a file server on loopback: `with_files.py PORT FOLDER COMMAND...`.

The path of each request is added to the file `FOLDER.log`.
"""

import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer


class Files(SimpleHTTPRequestHandler):
    def log_request(self, *_):
        with open(f"{self.directory}.log", "a") as log:
            log.write(f"{self.path}\n")

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    port, folder, *command = sys.argv[1:]
    server = ThreadingHTTPServer(("127.0.0.1", int(port)), partial(Files, directory=folder))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    sys.exit(subprocess.run(command).returncode)
