"""A visitor who speaks Streamlit's protocol to the server, as a browser tab does, but draws nothing."""

import json
import math
import re
import time
from collections.abc import Iterable
from typing import Any

import requests
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from streamlit.proto.WidgetStates_pb2 import WidgetState
from websockets.sync.client import connect

_PATIENCE_S = 180
_FRAME_S = 1 / 60
_PLAIN_SOCKET: dict[str, Any] = {"max_size": None, "ping_interval": None, "compression": None, "proxy": None}


class Visitor:
    """`elements` is the page as (kind, protobuf) pairs, and `received` all that its last run was sent."""

    def __init__(self, url: str, page: str = "", query: str = "", deadline: float = math.inf) -> None:
        self._deadline = deadline
        self._url, self._page, self._query = url, page, query
        self._http = requests.Session()
        self._http.trust_env = False
        self._http.get(f"{url}/_stcore/health")  # for the cookie that uploads need
        self._sockets = f"ws{url.removeprefix('http')}"
        self._socket = connect(f"{self._sockets}/_stcore/stream", subprotocols=["streamlit"], **_PLAIN_SOCKET)
        self._session = ""
        self._uploads: dict[str, WidgetState] = {}
        self.elements: list[tuple[str, Any]] = []
        self.received = b""
        self._run()

    def close(self) -> None:
        self._socket.close()

    def _next(self) -> ForwardMsg:
        if (left := self._deadline - time.monotonic()) < 0:
            raise TimeoutError
        content = self._socket.recv(min(_PATIENCE_S, left), decode=False)
        self._parts.append(content)
        return ForwardMsg.FromString(content)

    def _run(self, *changes: WidgetState) -> None:
        request = BackMsg()
        request.rerun_script.page_name, request.rerun_script.query_string = self._page, self._query
        request.rerun_script.widget_states.widgets.extend([*self._uploads.values(), *changes])
        self._socket.send(request.SerializeToString())
        self._parts: list[bytes] = []
        while True:
            message = self._next()
            kind = message.WhichOneof("type")
            if kind == "new_session":
                self.elements = []
                self._session = self._session or message.new_session.initialize.session_id
            elif kind == "page_info_changed":
                self._query = message.page_info_changed.query_string
            elif kind == "delta" and (name := message.delta.new_element.WhichOneof("type")):
                self.elements.append((name, getattr(message.delta.new_element, name)))
            elif kind == "script_finished" and message.script_finished != ForwardMsg.FINISHED_EARLY_FOR_RERUN:
                self.received = b"".join(self._parts)
                return

    def all_of(self, kind: str) -> list[Any]:
        return [element for name, element in self.elements if name == kind]

    def widget(self, key: str) -> Any:
        return next(
            e for _, e in self.elements if re.search(rf"-{re.escape(key)}(~\d+)?$", getattr(e, "id", ""))
        )

    def errors(self) -> list[str]:
        refusals = [alert.body for alert in self.all_of("alert") if alert.format == alert.ERROR]
        return [error.message for error in self.all_of("exception")] + refusals

    def slide(self, key: str, value: float | str) -> None:
        """Move a slider to a number, or one with stops to a label."""
        kind = "string_array_value" if isinstance(value, str) else "double_array_value"
        self._run(WidgetState(id=self.widget(key).id, **{kind: {"data": [value]}}))

    def ask_live(self, requests: Iterable[dict[str, Any]]) -> list[float]:
        """Send each to the page's live channel, at most one a frame. Returns the seconds that each took."""
        token, waits = re.findall(rb'"token": ?"([\w-]+)"', self.received)[-1].decode(), []
        with connect(f"{self._sockets}/live", **_PLAIN_SOCKET) as socket:
            for request in requests:
                start = time.monotonic()
                socket.send(json.dumps({"token": token, "request": request}))
                if not (reply := socket.recv(_PATIENCE_S, decode=False)).startswith(b'{"answer"'):
                    raise RuntimeError(f"{request} gave {reply!r}")
                waits.append(time.monotonic() - start)
                time.sleep(max(0.0, _FRAME_S - waits[-1]))
        return waits

    def drag(self, key: str, value: float, seconds: float) -> list[float]:
        """Hold a slider and move it to `value`, without letting go. Returns the wait for each redraw."""
        slider, start = self.widget(key), time.monotonic()
        name = "st-key-" + re.sub(r"[^\w-]", "-", slider.id.split("-", 2)[2])

        def moves() -> Iterable[dict[str, Any]]:
            while (share := (time.monotonic() - start) / seconds) < 1:
                yield {"sliders": {name: slider.default[0] + share * (value - slider.default[0])}}

        return self.ask_live(moves())

    def enter(self, key: str, text: str) -> None:
        """Type into a box, or choose from a list by its label."""
        self._run(WidgetState(id=self.widget(key).id, string_value=text))

    def press(self, key: str, label: str) -> None:
        self._run(WidgetState(id=self.widget(key).id, string_array_value={"data": [label]}))

    def push(self, label: str) -> None:
        button = next(each for each in self.all_of("button") if each.label == label)
        self._run(WidgetState(id=button.id, trigger_value=True))

    def click(self, key: str, message: Any) -> None:
        """Send what one of the Images page's components sends on a click."""
        outbox = self.widget("outbox")
        messages = [{"id": time.monotonic_ns(), "key": key, "body": message}]
        sent = {"token": json.loads(outbox.json)["token"], "messages": messages}
        self._run(WidgetState(id=outbox.id, json_value=json.dumps({"sent": sent})))

    def upload(self, key: str, name: str, content: bytes) -> None:
        request = BackMsg(
            file_urls_request={"request_id": "1", "file_names": [name], "session_id": self._session}
        )
        self._socket.send(request.SerializeToString())
        while not (message := self._next()).HasField("file_urls_response"):
            pass
        (urls,) = message.file_urls_response.file_urls
        token = {"X-Xsrftoken": self._http.cookies["_streamlit_xsrf"]}
        self._http.put(
            self._url + urls.upload_url, files={"file": (name, content)}, headers=token
        ).raise_for_status()
        state = self._uploads[key] = WidgetState(id=self.widget(key).id)
        state.file_uploader_state_value.uploaded_file_info.add(
            name=name, size=len(content), file_id=urls.file_id, file_urls=urls
        )
        self._run()
