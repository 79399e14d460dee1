"""What a visitor can choose, and what each choice is called."""

from typing import NamedTuple


class TaskText(NamedTuple):
    title: str
    summary: str
    mean: str = "Mean"
    """The title of its mean."""
    directions: str = "difference"
    """How the overview draws directions: as "pairs" of pictures at ∓2 sd, their "difference", or "both"."""


QUESTION = "Which pixels would be wrong together?"
OWN = "own"
LANDING = "photo-colorization"
DIGIT_TASKS = ("mnist-inpainting", "mnist-inpainting-no-2")
GROUPS = {
    "Photographs": {
        "photo-colorization": TaskText(
            "Colour a photograph",
            "A network sees a grey photograph and predicts its colours.",
            "The model's colours",
            "pairs",
        ),
        "photo-inpainting": TaskText(
            "Repair a photograph",
            "A network sees a photograph with holes and predicts what is in them.",
            "The model's repair",
        ),
        "photo-flow": TaskText(
            "Motion in photographs",
            "A network sees two photographs and predicts how each pixel moves.",
            "The model's motion",
        ),
    },
    "Digits": {
        "mnist-inpainting": TaskText(
            "Complete a digit",
            "A network sees only the bottom of a digit and predicts the rest.",
            directions="both",
        ),
        "mnist-inpainting-no-2": TaskText(
            "Digits, never shown a 2",
            "This network completes digits too, but it has never seen a 2.",
            directions="both",
        ),
    },
    "Science": {
        "nuclei-segmentation": TaskText(
            "Outline cell nuclei",
            "A network sees a microscope's picture and predicts which pixels are nuclei.",
            "The model's outlines",
        ),
        "sea-temperature": TaskText(
            "Forecast the sea",
            "A network sees past maps of the equator's sea temperature and predicts next month's.",
            "Next month's temperature",
        ),
    },
    "64 pixels": {
        "face-inpainting": TaskText(
            "Fill in the eyes", "A network sees a face and predicts its hidden eyes.", directions="both"
        ),
        "face-colorization": TaskText(
            "Colour a face", "A network sees a grey face and predicts its colours.", directions="pairs"
        ),
        "flower-colorization": TaskText(
            "Colour a flower", "A network sees a grey flower and predicts its colours.", directions="pairs"
        ),
        "optical-flow": TaskText(
            "Optical flow", "A network sees two frames and predicts how each pixel moves."
        ),
    },
    "Yours": {
        OWN: TaskText(
            "Bring your own model", "Upload what your own network or ensemble predicts.", directions="both"
        )
    },
}
TASKS = {name: text for group in GROUPS.values() for name, text in group.items()}
SECTIONS = {
    "The mean:": "its best guess. Point at any picture to see it here.",
    "The spread:": "how unsure.",
    "The directions:": "ways to be wrong together.",
}
"""The headings of the overview's three parts."""
UNSURE, DIAGONAL = "Where it is unsure", "The diagonal: own noise"
DISTANCE = 2
"""The standard deviations from the mean at which a direction is drawn."""
METHODS = {
    "dropout": "MC dropout",
    "svi": "SVI",
    "ensemble": "Ensemble",
    "none": "One network",
    "mixture": "Mixture",
}
PARTS = ("joint", "aleatoric", "epistemic")
VIEWS = ("overview", "walk", "probe", "reveal", "sample", "measure", "compare")
SOURCES = ("gallery", "draw", "upload")
COMPARISONS = {"parts": "Aleatoric and epistemic", "methods": "Two methods", "ranks": "Two ranks"}
SAMPLE_COUNTS = (1, 2, 4, 8, 16, 32, 64, 128)
ALL_COLUMNS = "all"
RANKS = (0, 1, 2, 4, 8, 16, 32, 64, ALL_COLUMNS)
CHANNELS = {"grey": ("Value",), "flow": ("Rightward", "Downward"), "colour": ("Red", "Green", "Blue")}
DIRECTIONS = 10
MAX_SEED = 999_999
MAX_REVEALED = 100
MAX_VALUE = 1e15  # sums of such values' squares still fit in float32
MAX_STROKE_POINTS = 600
UNITS = ("nm", "µm", "mm", "m", "km")
BRUSHES = (5, 10, 15, 25, 40, 60)

MAX_SMALL_PIXELS = 128 * 128
"""Up to this area a prediction is shown pixel by pixel, and past it as a photograph."""
SCREEN_PIXELS = 640 * 480
PHOTO_PIXELS = 256 * 192
"""How many pixels of a photograph its distribution covers here. Its factor then takes 38 MB."""
MAX_FACTOR_ENTRIES = 1 << 26
MASK_PIXELS = 1024 * 1024
"""Up to this area a picture is segmented at its own size, since small objects vanish from a reduced copy."""
MAX_SAMPLED_PIXELS = 16 * MASK_PIXELS
"""T times the pixels that a network runs on."""


def introduction(task: str) -> str:
    return f"{TASKS[task].summary} Its covariance says how it could be wrong."
