"""The monitor's server, over real HTTP connections to its own port."""

import json
import socket
import threading
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from doa_ros.core.errors import InputError
from doa_ros.monitor.access import get_token_path
from doa_ros.monitor.server import TOKEN_HEADER, MonitorServer
from doa_ros.monitor.state import Snapshot

SNAPSHOT = Snapshot({"node": "/doa"}, ({"time": 1.0}, {"time": 2.0}), {"abc": b"RIFF"})
API_REQUESTS = [("/api/state", None), ("/api/utterances/abc", None), ("/api/pin", '{"id": 3}')]


class Client:
    def __init__(self, host):
        self.pins, self.first_request = [], threading.Event()
        self.server = MonitorServer(host, 0, self.first_request.set, self.pins.append)
        self.server.set_snapshot(SNAPSHOT)
        self.port = urlsplit(self.server.url).port

    def start_request(self, path, body=None, headers=None):
        """A header whose value is None is omitted."""
        headers = {name: value for name, value in ({TOKEN_HEADER: "none"} | (headers or {})).items() if value}
        connection = HTTPConnection("127.0.0.1", self.port, timeout=30)
        connection.request("GET" if body is None else "POST", path, body, headers)
        return connection

    def send_request(self, *arguments, **options):
        """Return the status and the body."""
        with closing(self.start_request(*arguments, **options)) as connection:
            response = connection.getresponse()
            return response.status, response.read()


@pytest.fixture
def start_server(monkeypatch, tmp_path):
    monkeypatch.setenv("ROS_HOME", str(tmp_path))
    with ExitStack() as stack:

        def create_client(host="127.0.0.1"):
            client = Client(host)
            stack.callback(client.server.close)
            return client

        yield create_client


def test_loopback_serves_the_page_and_the_api_without_a_token(start_server):
    client = start_server()
    assert client.server.url == f"http://127.0.0.1:{client.port}/" and not get_token_path().exists()
    assert b"<title>doa_ros" in client.send_request("/")[1]
    assert client.send_request("/static/main.js")[0] == 200
    assert client.send_request("/api/utterances/abc") == (200, b"RIFF")
    assert client.send_request("/api/utterances/abd")[0] == 404
    forwarded_headers = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    assert client.send_request("/api/pin", '{"id": 3}', forwarded_headers)[0] == 204 and client.pins == [3]


@pytest.mark.parametrize(("after", "expected_times"), [("0", [1, 2]), ("1.0", [2]), ("1e30", [1, 2]), ("nan", [1, 2])])
def test_only_new_entries_are_sent(start_server, after, expected_times):
    state = json.loads(start_server().send_request(f"/api/state?after={after}")[1])
    assert [entry["time"] for entry in state["timeline"]] == expected_times and state["start_time"] == 1


def test_the_first_request_waits_for_a_snapshot(start_server):
    client = start_server()
    client.server.set_snapshot(None)
    with closing(client.start_request("/api/state")) as connection:
        assert client.first_request.wait(30)
        client.server.set_snapshot(SNAPSHOT)
        assert json.load(connection.getresponse())["node"] == "/doa"


def test_a_client_that_never_reads_does_not_block_another(start_server):
    client = start_server()
    client.server.set_snapshot(SNAPSHOT._replace(wav_files={"abc": bytes(20_000_000)}))
    with closing(client.start_request("/api/utterances/abc")) as stalled:
        assert stalled.sock.recv(1)
        client.server.set_snapshot(SNAPSHOT)
        assert client.send_request("/api/utterances/abc") == (200, b"RIFF")


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "example.invalid"},
        {"Host": "localhost.example.invalid:80"},
        {"Host": "192.0.2.1"},
        {"Origin": "http://example.invalid"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
        {TOKEN_HEADER: None},  # as from a form or an audio element
    ],
    ids=str,
)
def test_other_host_names_and_origins_are_rejected(start_server, headers):
    client = start_server()
    requests = API_REQUESTS + [("/", None), ("/static/main.js", None)] * ("Host" in headers)
    assert {client.send_request(path, body, headers)[0] for path, body in requests} == {403}
    assert not client.pins and client.server.requested_at < 0


def test_another_address_needs_the_stored_token(start_server):
    client = start_server("0.0.0.0")
    token = get_token_path().read_text().strip()
    assert client.server.url.endswith(f"/?token={token}") and get_token_path().stat().st_mode & 0o777 == 0o600
    for wrong_token in ("none", token[:-1], "é"):
        headers = {TOKEN_HEADER: wrong_token}
        assert {client.send_request(path, body, headers)[0] for path, body in API_REQUESTS} == {403}
    assert [client.send_request(path)[0] for path in ("/", "/?token=%C3%A9", f"/?token={token}")] == [403, 403, 200]
    assert not client.pins
    for host, expected_status in {"192.0.2.1:8360": 200, socket.gethostname(): 200, "example.invalid": 403}.items():
        assert client.send_request("/api/state", headers={TOKEN_HEADER: token, "Host": host})[0] == expected_status
    assert start_server("0.0.0.0").server.policy.token == token  # so that a page survives a restart


def test_an_empty_token_file_is_an_error(start_server):
    get_token_path().parent.mkdir()
    get_token_path().touch()
    with pytest.raises(InputError, match="delete it"):
        start_server("0.0.0.0")


def test_an_invalid_pin_is_rejected(start_server):
    client = start_server()
    bodies = ["", "3", "[]", '{"id": "3"}', '{"id": -1}', '{"id": true}', '{"id": 4294967296}', b"\xff"]
    assert {client.send_request("/api/pin", body)[0] for body in bodies} == {400} and not client.pins


def test_a_port_in_use_is_named(start_server):
    port = start_server().port
    with pytest.raises(InputError, match=f"monitor.port={port}: Address already in use"):
        MonitorServer("127.0.0.1", port, print, print)
