"""The views. Each has `show(scene)`, which draws it and returns the Python lines that compute it."""

from uncertainty_lab.images.views import compare, measure, overview, probe, reveal, sample, walk

SHOW = {
    "overview": overview.show,
    "walk": walk.show,
    "probe": probe.show,
    "reveal": reveal.show,
    "sample": sample.show,
    "measure": measure.show,
    "compare": compare.show,
}

# What some views show further down. Each function returns more lines of Python.
DETAILS = {"overview": overview.show_details}

# The views of the prediction before any pixel is revealed. The others show it given the revealed pixels.
PRIOR = ("reveal", "compare")

# The views that show other values than the mean. Each function gives those that can be saved as a picture.
PICTURE = {"walk": walk.picture, "sample": sample.picture}
