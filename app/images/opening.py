"""The landing page as stored pictures, for a visitor who arrives before PyTorch has loaded.

It must import nothing slow. tools/make_opening.py draws the pictures from the shipped model.
"""

import base64
from importlib import resources
from pathlib import Path

import streamlit as st

from uncertainty_lab.images import catalogue

FOLDER = resources.files("uncertainty_lab_assets") / "opening"
DIRECTIONS, DISTANCE = 4, 2


def file_name(direction: int, distance: int) -> str:
    return f"direction-{direction}-{'plus' if distance > 0 else 'minus'}.jpg"


def _image(name: str, title: str) -> str:
    content = base64.b64encode((FOLDER / name).read_bytes()).decode()
    return f'<img src="data:image/jpeg;base64,{content}" alt="{title}">'


def _pair(direction: int) -> str:
    sides = (
        _image(file_name(direction, side), f"Direction {direction} at {side:+} sd")
        for side in (-DISTANCE, DISTANCE)
    )
    return f"<div><span>Direction {direction}</span>{''.join(sides)}</div>"


def show() -> None:
    title = "The model's colours"
    style = (Path(__file__).with_name("web") / "opening.css").read_text("utf-8")
    st.html(
        f"""<style>{style}</style>
        <section class="opening">
          <h3>{catalogue.QUESTION}</h3>
          <p>{catalogue.introduction(catalogue.LANDING)}</p>
          <p role="status">Loading the network. The controls follow in a moment…</p>
          <figure><figcaption>{title}</figcaption>{_image("mean.jpg", title)}</figure>
          <aside>{"".join(_pair(direction + 1) for direction in range(DIRECTIONS))}</aside>
        </section>"""
    )
