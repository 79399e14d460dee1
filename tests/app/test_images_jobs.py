"""What the Images page gives to workers: large uploads, and the trunk's download."""

import io
from functools import partial

import numpy as np
import pytest
from PIL import Image
from visiting import labelled, opened

from lrd.families.photo.network import PhotoNetwork
from uncertainty_lab.images import picture_files, trunk
from uncertainty_lab.images.jobs import read_upload
from uncertainty_lab.runtime import cache, workers
from uncertainty_lab.ui.uploads import File


def file_of(size, format, **options):
    content = io.BytesIO()
    Image.linear_gradient("L").resize(size).save(content, format, **options)
    return File("picture", "", content.getvalue())


def test_a_turned_picture_keeps_its_own_size_when_it_is_reduced():
    exif = Image.Exif()
    exif[274] = 6  # a quarter turn
    read = read_upload(file_of((2001, 1333), "JPEG", exif=exif).content, "turned.jpg", None, 768)
    assert read.own_size == (2001, 1333) and read.picture.shape[1:] == (768, 512)


@pytest.mark.slow
def test_a_large_upload_is_read_in_a_worker_with_the_same_result():
    large = file_of((3000, 2000), "PNG")
    assert picture_files._is_slow(large) and not picture_files._is_slow(file_of((800, 600), "PNG"))
    read = partial(read_upload, large.content, large.name, None, 768)
    job = workers.Job(read, "visitor")
    assert job.wait("visitor", 180)
    np.testing.assert_allclose(job.future.result().picture, read().picture, atol=1e-6)


@pytest.mark.slow
def test_a_failed_download_is_tried_again_only_on_retry(monkeypatch, tmp_path):
    attempts = tmp_path / "attempts"

    def failing(source):
        with attempts.open("a") as file:
            file.write("x")
        return "there is no connection"

    monkeypatch.delenv("LRD_TRUNK", raising=False)
    monkeypatch.setattr(PhotoNetwork, "needs_download", lambda network: True)
    monkeypatch.setattr(trunk, "fetch_trunk", failing)
    cache.clear()
    app = opened("images", task="photo-inpainting", samples=2, rank=2, strokes="25_100_100_200_200").run()
    assert "there is no connection" in app.warning[0].value and attempts.read_text() == "x"
    assert not labelled(app.button, "Retry").click().run().exception
    assert attempts.read_text() == "xx"
