"""What the visitor did since the page last ran: each thing applied once, and in order.

Streamlit skips callbacks on a new connection, and drops a trigger that another action overtakes. So nothing
here waits for either. A widget's listener compares its value with the one last seen. Buttons and browser
components put numbered messages in web/outbox.js, which repeats them until they are acknowledged.
"""

import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import streamlit as st

from uncertainty_lab.ui import theme

_KEY = "outbox"
_SCRIPTS = ("outbox", "presses", "history", "focus", "files", "device")
_JS = "\n".join((theme.WEB / f"{name}.js").read_text("utf-8") for name in _SCRIPTS)


@dataclass
class _Inbox:
    """It lasts for one stay on one page. Messages that were numbered for another are sent again."""

    token: str = field(default_factory=secrets.token_hex)
    delivered: int = 0
    is_drawn: bool = False
    # A message without a key only asks for a run.
    listeners: dict[str, Callable[[Any], object]] = field(default_factory=lambda: {"": lambda body: None})
    watchers: dict[str, Callable[[], bool]] = field(default_factory=dict)
    last_ids: dict[str, int] = field(default_factory=dict)


def _inbox() -> _Inbox:
    return st.session_state.setdefault("inbox", _Inbox())


def css_class(key: str) -> str:
    """What Streamlit makes of a widget's key."""
    return "st-key-" + re.sub(r"[^\w-]", "-", key, flags=re.ASCII)


def listen(key: str, on_send: Callable[[Any], object]) -> int:
    """Pass the body of each `outbox.send(key, body)` in the browser to `on_send`, before the page is drawn.

    Returns the id of the last one delivered, or 0. `on_send` is kept until the visitor leaves the page.
    """
    inbox = _inbox()
    inbox.listeners[key] = on_send
    return inbox.last_ids.get(key, 0)


def watch(key: str, apply_change: Callable[[], bool]) -> None:
    """Call `apply_change` for the widget `key` in every run. It returns whether there was a change."""
    _inbox().watchers[key] = apply_change


def _pending(inbox: _Inbox) -> list[dict[str, Any]]:
    sent = st.session_state.get(_KEY, {}).get("sent")
    if not isinstance(sent, dict) or sent.get("token") != inbox.token:
        return []
    return [message for message in sent["messages"] if message["id"] > inbox.delivered]


def deliver() -> bool:
    """Apply what is new, and return whether anything was."""
    inbox = _inbox()
    pending = _pending(inbox)
    # A message whose key is a widget's class says that the widget was used after the messages before it.
    used_later = {message["key"] for message in pending}
    changes = [apply() for key, apply in inbox.watchers.items() if css_class(key) not in used_later]
    for message in pending:
        key = message["key"]
        if key in inbox.listeners:
            inbox.listeners[key](message.get("body"))
        elif not inbox.is_drawn and not key.startswith(css_class("")):
            break  # A new session learns its listeners by drawing the page.
        changes += [apply() for widget, apply in inbox.watchers.items() if css_class(widget) == key]
        # Only now, as Streamlit may interrupt a listener to start the next run.
        inbox.delivered = inbox.last_ids[key] = message["id"]
    return any(changes) or bool(pending)


def token() -> str:
    """Names this visitor's stay on this page."""
    return _inbox().token


def reset() -> None:
    """Forget the listeners of the page that the visitor has left."""
    st.session_state["inbox"] = _Inbox()


def acknowledge() -> None:
    """Tell the browser what has been delivered. This also mounts the scripts that every page shares."""
    inbox = _inbox()
    data = {"token": inbox.token, "delivered": inbox.delivered, "dark": theme.is_dark()}
    # Registered on every run, because a registration belongs to one Streamlit runtime and tests start many.
    st.components.v2.component(_KEY, js=_JS)(key=_KEY, data=data, on_sent_change=lambda: None)


def finish() -> None:
    """Tell the browser that the page is the answer to what was delivered, or run again if it is not."""
    inbox = _inbox()
    inbox.watchers = {key: apply for key, apply in inbox.watchers.items() if key in st.session_state}
    if not inbox.is_drawn:
        inbox.is_drawn = True
        if deliver():
            st.rerun()
    st.html(f"<i hidden data-answered='{inbox.delivered}' data-token='{inbox.token}'></i>")
