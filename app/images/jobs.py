"""What the page gives to worker processes. They import this module, so it must not import Streamlit."""

from typing import NamedTuple

from torch import Tensor

import lrd
from lrd.data import decoding, encoding, preparing
from lrd.data.notices import notices_to
from lrd.data.options import ValueRange
from lrd.data.pictures import as_seen
from lrd.nn.pretrained import TrunkSource
from uncertainty_lab.runtime.workers import report_progress


class ReadPicture(NamedTuple):
    picture: Tensor
    notices: list[str]
    guessed_range: ValueRange | None
    suffix: str
    own_size: tuple[int, ...]


def read_upload(content: bytes, name: str, value_range: ValueRange | None, longest: int) -> ReadPicture:
    notices: list[str] = []
    with notices_to(notices.append):
        stored = decoding.decode(content, name, value_range, longest)
    picture = preparing.shrink(as_seen(stored, longest), longest)
    guessed_range = None if stored.stated_range else stored.value_range
    own_size = stored.whole_size or stored.values.shape[:2]
    return ReadPicture(picture, notices, guessed_range, encoding.lossless_suffix(stored), own_size)


def fetch_trunk(source: TrunkSource) -> str:
    """Returns why it failed, or nothing."""
    try:
        source.fetch(progress=lambda done, total: report_progress(done / max(total, 1)))
    except lrd.LrdError as error:
        return str(error)
    return ""
