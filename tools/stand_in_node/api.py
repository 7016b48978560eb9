"""The API server, with all rights. It shares no code with the client that is under test."""

import json
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import requests

Object = dict[str, Any]


class Admin:
    def __init__(self, server: str, token: str, certificate: Path) -> None:
        self._server = server
        self._token = token
        self._certificate = certificate
        self._of_thread = threading.local()

    def call(self, method: str, path: str, body: Object | None = None, **query: str) -> Object:
        """Raises `requests.RequestException`."""
        return dict(self._request(method, path, body, query).json())

    def items(self, path: str, **query: str) -> list[Object]:
        return list(self._request("GET", path, None, query).json()["items"])

    def text(self, path: str) -> str:
        return self._request("GET", path, None, {}).text

    def watch(self, path: str, **query: str) -> Iterator[Object]:
        with self._request("GET", path, None, query | {"watch": "true"}, stream=True) as response:
            yield from map(json.loads, filter(None, response.iter_lines(chunk_size=1 << 16)))

    def _request(
        self, method: str, path: str, body: Object | None, query: dict[str, str], stream: bool = False
    ) -> requests.Response:
        if not hasattr(self._of_thread, "session"):
            self._of_thread.session = requests.Session()
            self._of_thread.session.trust_env = False
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        response: requests.Response = self._of_thread.session.request(
            method,
            self._server + path,
            params=query,
            data=None if body is None else json.dumps(body),
            headers={"authorization": f"Bearer {self._token}", "content-type": kind},
            verify=str(self._certificate),
            stream=stream,
            timeout=None if stream else 120,
        )
        if not response.ok:
            raise requests.HTTPError(f"{method} {path}: {response.text}", response=response)
        return response


def pod_path(pod: Object) -> str:
    return f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{pod['metadata']['name']}"
