"""Moving (H, W, C) NumPy pictures along an (H, W, 2) flow, with OpenCV."""

import cv2
import numpy as np


def places(height: int, width: int) -> np.ndarray:
    """(H, W, 2): each pixel's x and y."""
    return np.stack(np.meshgrid(np.arange(width), np.arange(height)), -1).astype(np.float32)


def warp(picture: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """What the picture shows where the flow takes each pixel."""
    x, y = cv2.split(places(*flow.shape[:2]) + flow)
    return cv2.remap(picture, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
