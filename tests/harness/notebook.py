"""Stands in for Jupyter where starting it would only take time: it tells what it was given."""

import json
import os
import pwd
import socket
import subprocess
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlparse


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        user = pwd.getpwuid(os.getuid()).pw_name
        self.reply({"user": user, "env": dict(os.environ), "cwd": os.getcwd(), "pid": os.getpid()})

    def do_POST(self):
        script = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.reply(subprocess.run(["bash", "-c", script], stdout=subprocess.PIPE).stdout.decode())

    def reply(self, value):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    print("the stand-in is starting", flush=True)
    url = urlparse(os.environ["JUPYTERHUB_SERVICE_URL"])
    HTTPServer.address_family = socket.AF_INET6 if ":" in url.hostname else socket.AF_INET
    HTTPServer((url.hostname, url.port), Handler).serve_forever()
