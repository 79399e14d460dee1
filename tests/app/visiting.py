"""Opening a page without a browser, and reaching its controls and its state."""

from importlib.resources import files

from streamlit.testing.v1 import AppTest


def opened(folder, **parameters):
    app = AppTest.from_file(str(files("uncertainty_lab") / folder / "page.py"), default_timeout=180)
    app.query_params.update({name: str(value) for name, value in parameters.items()})
    assert not app.run().exception
    return app


def _page(app):
    return app.session_state["pages"][app.session_state["page"]]


def state_of(app, kind):
    return _page(app).states[kind]


def keyed(app, key):
    """The control that was given `key`, whichever suffix it has now."""
    return app.get_by_key(_page(app).memory["widget", key].key)


def labelled(widgets, label):
    return next(widget for widget in widgets if widget.label == label)
