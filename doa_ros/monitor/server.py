"""The HTTP server, which runs in a thread of its own.

A browser requests the next state only when it has drawn the last (long polling), so nothing queues for a slow one.

| Request | Response |
|---|---|
| GET /?token=TOKEN | The page |
| GET /api/state?after=TIME | The summary, and the timeline's entries after TIME. It waits for one |
| GET /api/utterances/KEY | A WAV file |
| POST /api/pin, `{"id": 3}` | 204 |
"""

import asyncio
import ipaddress
import json
import math
import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from tornado import httpserver, locks, netutil, web

from doa_ros.core.errors import InputError
from doa_ros.monitor.access import AccessPolicy, get_token_path, is_same_origin, load_or_create_token
from doa_ros.monitor.state import Snapshot

STATIC_DIRECTORY = Path(__file__).with_name("static")
LONG_POLL_TIMEOUT = timedelta(seconds=2)
CONNECTION_TIMEOUT_S = 30
MAX_BODY_BYTES = 1024
# Required by the API. A page of another origin cannot set it without a CORS preflight, which is never granted.
TOKEN_HEADER = "X-Monitor-Token"
RESPONSE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; media-src blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class MonitorServer:
    """Serves the latest Snapshot from construction until `close`.

    Attributes:
        url: the page's address, with the token if one is needed.
        requested_at: the time of a browser's latest request for the state, on time.monotonic().
    """

    def __init__(self, host: str, port: int, on_first_request: Callable[[], None], on_pin: Callable[[int], None]):
        """Raise InputError if it cannot listen on `host` and `port`.

        The callbacks run in the server's thread. `on_first_request` is called when the state is requested and there is
        no snapshot. `on_pin` gets a track id, or 0 to release the pin.
        """
        self.on_first_request, self.on_pin = on_first_request, on_pin
        self.snapshot: Snapshot | None = None
        self.requested_at = -math.inf
        sockets = _bind_sockets(host, port)
        addresses = [ipaddress.ip_address(listener.getsockname()[0]) for listener in sockets]
        is_loopback = all(address.is_loopback for address in addresses)
        self.policy = AccessPolicy(host, "" if is_loopback else load_or_create_token(get_token_path()))
        name = socket.gethostname() if addresses[0].is_unspecified else f"[{host}]" if ":" in host else host
        query = "" if is_loopback else f"?{urlencode({'token': self.policy.token})}"
        self.url = f"http://{name}:{sockets[0].getsockname()[1]}/{query}"

        started: Future[asyncio.AbstractEventLoop] = Future()
        self.snapshot_changed, self._stop_requested = locks.Condition(), asyncio.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve(sockets, started)), daemon=True)
        self._thread.start()
        self._loop = started.result(CONNECTION_TIMEOUT_S)

    def set_snapshot(self, snapshot: Snapshot | None) -> None:
        """Replace the served state, from any thread. It never blocks."""
        self.snapshot = snapshot
        self._loop.call_soon_threadsafe(self.snapshot_changed.notify_all)

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._stop_requested.set)
        self._thread.join()

    async def _serve(self, sockets: list[socket.socket], started: Future) -> None:
        routes: Any = [
            (r"/", _PageHandler),
            (r"/static/(\w+\.(?:css|js|svg))", _StaticHandler, {"path": str(STATIC_DIRECTORY)}),
            (r"/api/state", _StateHandler),
            (r"/api/utterances/(\w+)", _UtteranceHandler),
            (r"/api/pin", _PinHandler),
        ]
        # No access log, which would hold the token.
        application = web.Application(routes, monitor_server=self, log_function=lambda handler: None)
        server = httpserver.HTTPServer(
            application,
            max_body_size=MAX_BODY_BYTES,
            idle_connection_timeout=CONNECTION_TIMEOUT_S,
            body_timeout=CONNECTION_TIMEOUT_S,
        )
        server.add_sockets(sockets)
        started.set_result(asyncio.get_running_loop())
        await self._stop_requested.wait()
        server.stop()
        self.snapshot = None
        self.snapshot_changed.notify_all()
        await server.close_all_connections()


def _bind_sockets(host: str, port: int) -> list[socket.socket]:
    if not host:
        raise InputError("monitor.host is empty: give 127.0.0.1, or 0.0.0.0 for every interface")
    try:
        return netutil.bind_sockets(port, host)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", error)
        raise InputError(f"cannot listen on monitor.host={host}, monitor.port={port}: {cause}") from None


class _Handler(web.RequestHandler):
    """Rejects a request for another host's name."""

    @property
    def server(self) -> MonitorServer:
        return self.settings["monitor_server"]

    def set_default_headers(self) -> None:
        for name, value in RESPONSE_HEADERS.items():
            self.set_header(name, value)

    def prepare(self) -> None:
        if not self.server.policy.is_host_allowed(self.request.headers.get("Host", "")):
            raise self.make_error(403, "The Host header does not name this machine: use its IP address.")

    def check_token(self, token: str) -> None:
        if not self.server.policy.is_token_valid(token):
            raise self.make_error(403, "The token is missing or wrong: open the address that the monitor printed.")

    def make_error(self, status_code: int, text: str) -> web.Finish:
        """Return an exception that ends the request with the plain `text`."""
        self.set_status(status_code)
        self.set_header("Content-Type", "text/plain; charset=utf-8")
        return web.Finish(text)


class _StaticHandler(_Handler, web.StaticFileHandler):
    """The style sheet and scripts, which hold no data and need no token."""

    def get_content_type(self) -> str:
        types = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
        return f"{types[Path(self.path).suffix]}; charset=utf-8"


class _PageHandler(_Handler):
    def get(self) -> None:
        self.check_token(self.get_query_argument("token", ""))
        self.write((STATIC_DIRECTORY / "index.html").read_bytes())


class _ApiHandler(_Handler):
    def prepare(self) -> None:
        super().prepare()
        headers = self.request.headers
        if not is_same_origin(headers) or TOKEN_HEADER not in headers:
            raise self.make_error(403, f"The request must come from the page's own origin, with {TOKEN_HEADER}.")
        self.check_token(headers[TOKEN_HEADER])


class _StateHandler(_ApiHandler):
    async def get(self) -> None:
        try:
            after = float(self.get_query_argument("after", "-inf"))
        except ValueError:
            raise self.make_error(400, "after must be a number.") from None
        server = self.server
        server.requested_at = time.monotonic()
        if not after <= server.requested_at:  # from before a reboot
            after = -math.inf
        if server.snapshot is None:
            server.on_first_request()
        if server.snapshot is None or server.snapshot.timeline[-1]["time"] <= after:
            await server.snapshot_changed.wait(LONG_POLL_TIMEOUT)
        if (snapshot := server.snapshot) is None:
            raise self.make_error(503, "The monitor has no state yet.")
        timeline = [entry for entry in snapshot.timeline if entry["time"] > after]
        self.write({**snapshot.summary, "start_time": snapshot.timeline[0]["time"], "timeline": timeline})


class _UtteranceHandler(_ApiHandler):
    def get(self, key: str) -> None:
        snapshot = self.server.snapshot
        if snapshot is None or key not in snapshot.wav_files:
            raise self.make_error(404, "The utterance has been erased.")
        self.set_header("Content-Type", "audio/wav")
        self.write(snapshot.wav_files[key])


class _PinHandler(_ApiHandler):
    def post(self) -> None:
        try:
            track_id = json.loads(self.request.body)["id"]
        except (ValueError, TypeError, KeyError, RecursionError):
            track_id = None
        if type(track_id) is not int or not 0 <= track_id < 2**32:
            raise self.make_error(400, 'The body must be {"id": N}, with a track id or 0.')
        self.server.on_pin(track_id)
        self.set_status(204)
