"""The landing page as stored pictures, for a visitor who arrives before PyTorch has loaded.

It must import nothing slow. tools/make_opening.py draws the pictures from the shipped model.
"""

import base64
from importlib import resources
from pathlib import Path

import streamlit as st

from uncertainty_lab.images import catalogue

FOLDER = resources.files("uncertainty_lab_assets") / "opening"
DIRECTIONS = 3
_WEB = Path(__file__).with_name("web")


def file_name(direction: int, distance: int) -> str:
    return f"direction-{direction}-{'plus' if distance > 0 else 'minus'}.jpg"


def _figure(name: str, title: str) -> str:
    content = base64.b64encode((FOLDER / name).read_bytes()).decode()
    image = f'<img src="data:image/jpeg;base64,{content}" alt="{title}">'
    return f"<figure><figcaption>{title}</figcaption>{image}</figure>"


def _pair(direction: int) -> str:
    sides = (
        _figure(file_name(direction, side), f"Direction {direction} at {side:+} sd")
        for side in (-catalogue.DISTANCE, catalogue.DISTANCE)
    )
    return f'<div class="pair"><span>Direction {direction}</span>{"".join(sides)}</div>'


def show() -> None:
    """The figure has the elements and the classes that web/alternatives.js gives it."""
    tiles = {
        "mean": _figure("mean.jpg", catalogue.TASKS[catalogue.LANDING].mean),
        "spread": _figure("unsure.jpg", catalogue.UNSURE) + _figure("diagonal.jpg", catalogue.DIAGONAL),
        "directions": "".join(_pair(direction + 1) for direction in range(DIRECTIONS)),
    }
    sections = (
        f'<section class="{name}"><p><strong>{heading}</strong> {text}</p><div>{tiles[name]}</div></section>'
        for name, (heading, text) in zip(tiles, catalogue.SECTIONS.items(), strict=True)
    )
    style = "".join((_WEB / file).read_text("utf-8") for file in ("alternatives.css", "opening.css"))
    st.html(
        f"""<style>{style}</style>
        <div class="opening">
          <h3>{catalogue.QUESTION}</h3>
          <p>{catalogue.introduction(catalogue.LANDING)}</p>
          <p role="status">Loading the network. The controls follow in a moment…</p>
          <div class="alternatives landscape pairs">{"".join(sections)}</div>
        </div>"""
    )
