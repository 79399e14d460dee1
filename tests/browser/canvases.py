"""Reading and pointing at the Images page's canvases, which are found by their titles."""

import base64
import io
import time

import numpy as np
from PIL import Image
from serving import PATIENCE_S

from lrd.rendering import to_bytes

READ_CANVAS = """canvas => {
    const { data, width, height } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    return [height, width, btoa(Array.from(data, byte => String.fromCharCode(byte)).join(""))];
}"""


def eventually(check):
    deadline = time.monotonic() + PATIENCE_S
    while True:
        try:
            return check()
        except AssertionError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)


def canvas(page, title):
    return page.locator(f'canvas[aria-label="{title}"]').first


def pixels(page, title):
    height, width, data = canvas(page, title).evaluate(READ_CANVAS)
    return np.frombuffer(base64.b64decode(data), np.uint8).reshape(height, width, 4)[..., :3].astype(int)


def shows(page, title, expected, where=...):
    eventually(lambda: np.testing.assert_allclose(pixels(page, title)[where], expected[where], atol=3))


def point(page, title, row, column):
    canvas(page, title).scroll_into_view_if_needed()
    box, (height, width) = canvas(page, title).bounding_box(), pixels(page, title).shape[:2]
    return box["x"] + box["width"] * (column + 0.5) / width, box["y"] + box["height"] * (row + 0.5) / height


def drag(page, title, *pixels):
    points = [point(page, title, *pixel) for pixel in pixels]
    page.mouse.move(*points[0])
    page.mouse.down()
    for x, y in points[1:]:
        page.mouse.move(x, y, steps=2)
    page.mouse.up()


def png(image):
    content = io.BytesIO()
    (image if isinstance(image, Image.Image) else Image.fromarray(to_bytes(image))).save(content, "PNG")
    return content.getvalue()
