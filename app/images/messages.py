"""Messages from the page's browser components, each delivered once.

Streamlit drops a trigger if another action overtakes it. So a component keeps its latest message, with an
id, as its state, which the browser repeats with every action.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import streamlit as st


@dataclass
class _Listener:
    on_send: Callable[[Any], None]
    delivered_id: object


def _listeners() -> dict[str, _Listener]:
    return st.session_state.setdefault("component listeners", {})


def _latest(key: str) -> dict[str, Any]:
    message = st.session_state.get(key, {}).get("message")
    return message if isinstance(message, dict) else {}


def listen(key: str, on_send: Callable[[Any], None]) -> object:
    """Have `deliver` pass the messages of the component `key` to `on_send`. Returns the last one's id."""
    # After a reconnection the browser still holds a message whose effect is already in the address.
    listener = _listeners().setdefault(key, _Listener(on_send, _latest(key).get("id")))
    listener.on_send = on_send
    return listener.delivered_id


def deliver() -> None:
    """Pass on each new message. Call it before reading any state that a message can change."""
    for key, listener in list(_listeners().items()):
        message = _latest(key)
        if "body" in message and message.get("id") != listener.delivered_id:
            listener.delivered_id = message.get("id")
            listener.on_send(message["body"])
