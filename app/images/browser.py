"""The parts of the page that run in the browser, and how arrays reach them."""

import json
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import streamlit as st

from uncertainty_lab.runtime import live
from uncertainty_lab.ui import url

_WEB = Path(__file__).with_name("web")
_PARTS = {"walk": ["mixer"], "alternatives": ["mixer", "brush"]}


@cache
def _component(name: str) -> Callable[..., Any]:
    files = ["common", *_PARTS.get(name, ()), name]
    script = "".join((_WEB / f"{file}.js").read_text("utf-8") for file in files)
    style = (_WEB / "style.css").read_text("utf-8")
    return st.components.v2.component(f"explorer_{name}", js=live.SCRIPT + script, css=style)


def pack(data: dict[str, Any]) -> bytes:
    """A length, JSON, then the raw bytes of each array in it; `unpack` in common.js reads this."""
    blobs: list[bytes] = []

    def refer(array: np.ndarray) -> dict[str, Any]:
        reference = {"$array": array.dtype.name, "offset": sum(map(len, blobs)), "bytes": array.nbytes}
        blobs.append(array.tobytes())
        return reference

    header = json.dumps(data, default=refer).encode()
    return b"".join([len(header).to_bytes(4, "little"), header, *blobs])


def mount(name: str, key: str, data: dict[str, Any], on_send: Callable[[Any], None] | None = None) -> None:
    """Show web/`name`.js. `on_send` is called, before the next run, with whatever it sends.

    It lives as long as the tab, so it must not hold a scene, whose distribution would outlive the store's.
    """

    def received() -> None:
        # A message can arrive just after its component has left the page.
        if on_send and (message := st.session_state.get(key, {}).get("message")) is not None:
            on_send(message)

    _component(name)(key=key, data=pack(data | {"arrivals": url.arrivals()}), on_message_change=received)
