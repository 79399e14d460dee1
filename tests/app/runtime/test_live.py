"""The live channel's route: what it answers, and what it refuses."""

import gc
import json
from contextlib import nullcontext

import pytest
from starlette.applications import Starlette
from starlette.testclient import TestClient
from starlette.websockets import WebSocketDisconnect
from streamlit.testing.v1.util import patch_config_options

from uncertainty_lab.runtime import live


@pytest.fixture
def socket():
    with TestClient(Starlette(routes=[live.route()])).websocket_connect("/live") as connected:
        yield connected


def registered(monkeypatch, memory, answer):
    monkeypatch.setattr(live.st, "session_state", memory)
    return live.register("figure", answer)


def ask(socket, token, **request):
    socket.send_json({"token": token, "request": request})
    return socket.receive_json()


def test_each_visitor_reaches_their_own_latest_function(socket, monkeypatch):
    first, second = {}, {}
    mine = registered(monkeypatch, first, lambda request: "old")
    theirs = registered(monkeypatch, second, lambda request: "theirs")
    assert registered(monkeypatch, first, lambda request: 2 * live.number(request.get("x"))) == mine
    assert ask(socket, mine, x=2) == {"answer": 4}
    assert ask(socket, theirs) == {"answer": "theirs"}


@pytest.mark.parametrize("x", [None, "1", True, [1], float("nan"), float("inf"), 10**400, 2])
def test_a_refusal_is_a_message_and_the_channel_stays_open(socket, monkeypatch, x):
    token = registered(monkeypatch, {}, lambda request: live.number(request.get("x"), 0, 1))
    assert ask(socket, token, x=x) == {"error": "A number from 0 to 1 was expected."}
    assert ask(socket, token, x=0.5) == {"answer": 0.5}


@pytest.mark.parametrize(
    "message",
    [
        "",
        "[]",
        "[" * 5_000,
        '{"token": "unknown", "request": {}}',
        '{"token": [], "request": {}}',
        '{"token": TOKEN}',
        '{"token": TOKEN, "request": 3}',
        '{"token": TOKEN, "request": {"x": "' + "x" * live.LONGEST_REQUEST + '"}}',
    ],
    ids=lambda message: message[:36],
)
def test_a_malformed_request_closes_the_connection(socket, monkeypatch, message):
    socket.send_text(message.replace("TOKEN", json.dumps(registered(monkeypatch, {}, dict))))
    with pytest.raises(WebSocketDisconnect):
        socket.receive_text()


@pytest.mark.parametrize(
    ("origin", "is_allowed"),
    [
        ("http://testserver", True),
        ("http://localhost:8501", True),
        ("https://proxy.example", True),
        ("https://other.example", False),
        ("http://testserver.other.example", False),
        ("null", False),
    ],
)
def test_only_the_origins_that_streamlit_allows_may_connect(monkeypatch, origin, is_allowed):
    for lookup in ("get_internal_ip", "get_external_ip"):  # these would use the network
        monkeypatch.setattr(f"streamlit.net_util.{lookup}", lambda: None)
    token, client = registered(monkeypatch, {}, dict), TestClient(Starlette(routes=[live.route()]))
    with (
        patch_config_options({"server.corsAllowedOrigins": ["https://proxy.example"]}),
        nullcontext() if is_allowed else pytest.raises(WebSocketDisconnect),
        client.websocket_connect("/live", headers={"Origin": origin}) as connected,
    ):
        assert ask(connected, token, x=1) == {"answer": {"x": 1}}


def test_a_token_ends_with_its_visitors_session(socket, monkeypatch):
    memory = {}
    token = registered(monkeypatch, memory, dict)
    memory.clear()
    gc.collect()
    with pytest.raises(WebSocketDisconnect):
        ask(socket, token)
