"""The live channel: a browser component asks Python for a redraw without Streamlit running the page again.

A page offers a function from a JSON request to a JSON answer, and hands the token to its component, which
reaches the function through `Channel` in live.js. The token is the only way to that function.
"""

import json
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import anyio
import streamlit as st
from starlette.routing import WebSocketRoute
from starlette.websockets import WebSocket, WebSocketDisconnect

from uncertainty_lab.shared import turns, url

SCRIPT = Path(__file__).with_name("live.js").read_text("utf-8")
LONGEST_REQUEST = 8_000
_SLOW_S = 0.1
_POLICY_VIOLATION = 1008

Answer = Callable[[dict[str, Any]], Any]

# One thread each, so that dragging never takes the whole server, and slow answers wait only for each other.
_QUICK, _SLOW = anyio.CapacityLimiter(1), anyio.CapacityLimiter(1)


@dataclass(eq=False)
class _Offer:
    answer: Answer
    token: str = field(default_factory=secrets.token_urlsafe)
    slow: bool = False
    turn: anyio.Lock = field(default_factory=anyio.Lock)

    def reply(self, request: dict[str, Any]) -> str:
        start = time.thread_time()
        try:
            with turns.taken(is_urgent=not self.slow):
                return json.dumps({"answer": self.answer(request)}, separators=(",", ":"), allow_nan=False)
        except ValueError as error:
            return json.dumps({"error": str(error)[:300]})
        finally:
            self.slow = time.thread_time() - start > _SLOW_S


# The visitor's session holds an offer, which therefore ends with it.
_offers: WeakValueDictionary[str, _Offer] = WeakValueDictionary()


def offer(key: str, answer: Answer) -> str:
    """Returns the token. `answer` runs outside the page, so it cannot use Streamlit or `url`.

    It must check its request, bound its own cost, and refuse by raising a ValueError.
    """
    made = url.memory().setdefault(("live", key), _Offer(answer))
    made.answer, _offers[made.token] = answer, made
    return made.token


def number(value: object, low: float = -1e50, high: float = 1e50) -> float:
    """A part of a request that must be a number."""
    if isinstance(value, bool) or not isinstance(value, int | float) or not low <= value <= high:
        raise ValueError(f"A number from {low:g} to {high:g} was expected.")
    return float(value)


def _addressed(text: str | None) -> tuple[_Offer, dict[str, Any]] | None:
    if text is None or len(text) > LONGEST_REQUEST:
        return None
    try:
        message = json.loads(text)
        return _offers[message["token"]], dict(message["request"])
    except (ValueError, KeyError, TypeError, RecursionError):
        return None


async def _serve(socket: WebSocket) -> None:
    """Answers requests in turn. One that is malformed, too long or for no offer closes the connection."""
    await socket.accept()
    with suppress(WebSocketDisconnect):
        while (received := await socket.receive())["type"] == "websocket.receive":
            if (addressed := _addressed(received.get("text"))) is None:
                return await socket.close(_POLICY_VIOLATION)
            made, request = addressed
            async with made.turn:
                lane = _SLOW if made.slow else _QUICK
                reply = await anyio.to_thread.run_sync(made.reply, request, limiter=lane)
            await socket.send_text(reply)


def route() -> WebSocketRoute:
    base = st.get_option("server.baseUrlPath").strip("/")
    return WebSocketRoute(f"/{base}/live" if base else "/live", _serve)
