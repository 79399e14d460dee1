"""The uploader that every page uses."""

from streamlit.testing.v1 import AppTest


def page():
    import streamlit as st

    from uncertainty_lab.ui import uploads

    file = uploads.uploaded("Table", "table", None, help="", megabytes=1)
    st.text(file.name if file else "nothing")


def test_the_server_refuses_a_file_past_the_widgets_own_limit(monkeypatch):
    memory = {}
    monkeypatch.setattr("uncertainty_lab.ui.url.memory", lambda: memory)
    app = AppTest.from_function(page, default_timeout=60).run()
    for name, size, used in (("a", 2**20, "a"), ("b", 2**20 + 1, "nothing"), ("c", 5, "c")):
        app.file_uploader[0].set_value((name, bytes(size), "text/csv")).run()
        assert app.text[0].value == used
        assert [error.value for error in app.error] == ["**b** is over 1 MB."] * (used == "nothing")
