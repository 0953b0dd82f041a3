"""As much of the Hugging Face Hub's HTTP API as pushing and downloading a model needs."""

import hashlib
import json
import re
from base64 import b64decode
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from urllib.parse import unquote, urlsplit

from support import serving

TOKEN = "hf_standin"


@dataclass
class Repo:
    private: bool
    commits: dict = field(default_factory=lambda: {"0" * 40: {}})

    def at(self, revision):
        commit = list(self.commits)[-1] if revision in (None, "main") else revision
        return commit, self.commits.get(commit)


def blob_id(content):
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def answer(repos, path, body, address):
    """The status, the body and any headers."""
    if path in ("/", "/api/validate-yaml"):
        return 200, {}
    if path == "/api/repos/create":
        wish = json.loads(body)
        name = f"{wish['organization']}/{wish['name']}"
        status = 409 if name in repos else 200
        repos.setdefault(name, Repo(wish.get("private") or wish.get("visibility") == "private"))
        return status, {"url": f"{address}/{name}"}
    route = r"(?:/api/models)?/([^/]+/[^/]+)(?:/(\w+)/([^/]+)/?(.*))?"
    name, verb, revision, file = re.fullmatch(route, path).groups()
    if name not in repos:
        return 404, {}, {"X-Error-Code": "RepoNotFound"}
    commit, files = repos[name].at(revision)
    if files is None:
        return 404, {}, {"X-Error-Code": "RevisionNotFound"}
    if verb == "preupload":
        mode = {"uploadMode": "regular", "shouldIgnore": False}
        return 200, {"files": [{"path": f["path"]} | mode for f in json.loads(body)["files"]]}
    if verb == "commit":
        commit, files = hashlib.sha1(body).hexdigest(), dict(files)
        for line in map(json.loads, body.splitlines()):
            if line["key"] == "file":
                files[line["value"]["path"]] = b64decode(line["value"]["content"])
            elif line["key"] == "deletedFile":
                del files[line["value"]["path"]]
        repos[name].commits[commit] = files
        return 200, {"commitOid": commit, "commitUrl": f"{address}/{name}/commit/{commit}"}
    if verb == "resolve":
        if file not in files:
            return 404, {}, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit}
        return 200, files[file], {"X-Repo-Commit": commit, "ETag": f'"{blob_id(files[file])}"'}
    if verb == "tree":
        return 200, [
            {"type": "file", "path": f, "size": len(c), "oid": blob_id(c)} for f, c in files.items()
        ]
    siblings = [{"rfilename": file} for file in files]
    return 200, {"id": name, "sha": commit, "private": repos[name].private, "siblings": siblings}


@contextmanager
def running_hub():
    """Its address, and its repositories by name. It wants its token for everything."""
    repos = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, reply, *headers = 401, {"error": "Invalid credentials"}
            if self.headers["Authorization"] == f"Bearer {TOKEN}":
                path = unquote(urlsplit(self.path).path)
                status, reply, *headers = answer(repos, path, body, address)
            data = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
            self.send_response(status)
            for name, value in dict(*headers, **{"Content-Length": len(data)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(data * (self.command != "HEAD"))

        do_POST = do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with serving(Handler) as address:
        yield address, repos
