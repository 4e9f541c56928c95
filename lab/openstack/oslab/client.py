"""Just enough of a client to probe and seed the services."""

import json
import socket
import urllib.error
import urllib.request
from email.message import Message
from typing import Any

from .console import Failure
from .lab import Lab

Json = dict[str, Any]


def listening(port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(2)
        return probe.connect_ex(("127.0.0.1", port)) == 0


def request(
    method: str, url: str, body: Json | bytes | None = None, token: str = "", timeout: float = 120
) -> tuple[Json, Message]:
    headers = {"User-Agent": "oslab", "Accept": "application/json"}
    if token:
        headers["X-Auth-Token"] = token
    if isinstance(body, bytes):
        headers["Content-Type"] = "application/octet-stream"
    elif body is not None:
        headers["Content-Type"] = "application/json"
        body = json.dumps(body).encode()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        reply = opener.open(
            urllib.request.Request(url, body, headers, method=method), None, timeout
        )
    except urllib.error.HTTPError as error:
        if error.code >= 400:
            raise Failure(f"{method} {url}: {error.code} {error.read().decode()}") from None
        reply = error  # A service's root lists its versions with status 300.
    with reply:
        return json.loads(reply.read() or "{}"), reply.headers


class Session:
    """A user who is signed in to the project of the same name."""

    def __init__(self, lab: Lab, name: str) -> None:
        domain = {"id": "default"}
        user = {"name": name, "domain": domain, "password": lab.password[name]}
        auth = {
            "identity": {"methods": ["password"], "password": {"user": user}},
            "scope": {"project": {"name": name, "domain": domain}},
        }
        reply, headers = request("POST", lab.auth_url + "/auth/tokens", {"auth": auth})
        self.user_id: str = reply["token"]["user"]["id"]
        self.project_id: str = reply["token"]["project"]["id"]
        self._token = str(headers["X-Subject-Token"])
        self._url = lab.url

    def call(self, method: str, service: str, path: str, body: Json | bytes | None = None) -> Json:
        return request(method, self._url[service] + path, body, self._token)[0]

    def get(self, service: str, path: str) -> Json:
        return self.call("GET", service, path)

    def create(self, service: str, path: str, kind: str, fields: Json) -> Json:
        created: Json = self.call("POST", service, path, {kind: fields})[kind]
        return created
