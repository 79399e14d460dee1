"""State in the URL: what a visitor has chosen survives reload, Back, Forward and a shared link.

    @dataclass
    class Settings(url.State):          # in any module but page.py, which Streamlit runs again each time
        lags: int = url.integer(3, 1, 10)

    with url.page("forecast"):          # once, in page.py
        settings = url.state(Settings)  # anywhere below it; a page can have any number of such classes
        widgets.bound(st.slider, "Lags", settings, "lags", min_value=1, max_value=10)

A field's name, meaning and default are public, since links hold only what differs from the defaults.
"""

from uncertainty_lab.shared.url.fields import State, choice, custom, flag, integer, number, text
from uncertainty_lab.shared.url.link import Link, digest, parse_choice, parse_number, text_of
from uncertainty_lab.shared.url.pages import address, arrivals, fragment, memory, page, state

__all__ = [
    "Link",
    "State",
    "address",
    "arrivals",
    "choice",
    "custom",
    "digest",
    "flag",
    "fragment",
    "integer",
    "memory",
    "number",
    "page",
    "parse_choice",
    "parse_number",
    "state",
    "text",
    "text_of",
]
