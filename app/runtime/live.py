"""The live channel: a browser component asks Python for a redraw without Streamlit running the page again.

A page registers a function from a JSON request to a JSON answer, and hands the token to its component, which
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
from streamlit.web.server.starlette.starlette_websocket import _is_origin_allowed

from uncertainty_lab.runtime import scheduler

SCRIPT = Path(__file__).with_name("live.js").read_text("utf-8")
LONGEST_REQUEST = 8_000
_SLOW_S = 0.1
_POLICY_VIOLATION = 1008

Answer = Callable[[dict[str, Any]], Any]

# One thread each, so that dragging never takes the whole server, and slow answers wait only for each other.
_QUICK, _SLOW = anyio.CapacityLimiter(1), anyio.CapacityLimiter(1)


@dataclass(eq=False)
class _Handler:
    answer: Answer
    token: str = field(default_factory=secrets.token_urlsafe)
    slow: bool = False
    lock: anyio.Lock = field(default_factory=anyio.Lock)

    def reply(self, request: dict[str, Any]) -> str:
        start = time.thread_time()
        try:
            with scheduler.turn(is_urgent=not self.slow):
                return json.dumps({"answer": self.answer(request)}, separators=(",", ":"), allow_nan=False)
        except ValueError as error:
            return json.dumps({"error": str(error)[:300]})
        finally:
            self.slow = time.thread_time() - start > _SLOW_S


# By token. Only the visitor's session holds a handler, so its token expires with the session.
_handlers: WeakValueDictionary[str, _Handler] = WeakValueDictionary()


def register(key: str, answer: Answer) -> str:
    """Returns the token. `answer` runs outside the page, so it cannot use Streamlit or `url`.

    It must check its request, bound its own cost, and refuse by raising a ValueError.
    """
    handler = st.session_state.setdefault(f"live.{key}", _Handler(answer))
    handler.answer, _handlers[handler.token] = answer, handler
    return handler.token


def number(value: object, low: float = -1e50, high: float = 1e50) -> float:
    """A part of a request that must be a number."""
    if isinstance(value, bool) or not isinstance(value, int | float) or not low <= value <= high:
        raise ValueError(f"A number from {low:g} to {high:g} was expected.")
    return float(value)


def _parse(text: str | None) -> tuple[_Handler, dict[str, Any]] | None:
    if text is None or len(text) > LONGEST_REQUEST:
        return None
    try:
        message = json.loads(text)
        return _handlers[message["token"]], dict(message["request"])
    except (ValueError, KeyError, TypeError, RecursionError):
        return None


async def _serve(socket: WebSocket) -> None:
    """Answer requests in order. A malformed or overlong one, or an unknown token, closes the connection."""
    origin, host = socket.headers.get("Origin"), socket.headers.get("Host")
    # The rule of Streamlit's own socket, which may wait to look up this machine's addresses.
    if not await anyio.to_thread.run_sync(_is_origin_allowed, origin, host):
        return await socket.close(_POLICY_VIOLATION)
    await socket.accept()
    with suppress(WebSocketDisconnect):
        while (received := await socket.receive())["type"] == "websocket.receive":
            if (parsed := _parse(received.get("text"))) is None:
                return await socket.close(_POLICY_VIOLATION)
            handler, request = parsed
            async with handler.lock:
                limiter = _SLOW if handler.slow else _QUICK
                reply = await anyio.to_thread.run_sync(handler.reply, request, limiter=limiter)
            await socket.send_text(reply)


def route() -> WebSocketRoute:
    base = st.get_option("server.baseUrlPath").strip("/")
    return WebSocketRoute(f"/{base}/live" if base else "/live", _serve)
