"""What a folder holds of a training run, so that no run takes another's place."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lrd.data import files
from lrd.data.examples import Examples
from lrd.data.notices import warn
from lrd.errors import LrdError
from lrd.storage import cards, checkpoints, weights


def about(examples: Examples) -> dict[str, Any]:
    """What ties a run to its training examples."""
    return {"training_examples": len(examples), checkpoints.DIGEST: examples.digest}


def is_finished(folder: Path, run: Mapping[str, Any], network_count: int = 1) -> bool:
    """Whether `folder` already holds the whole model of this run. One of another run is refused."""
    card_path = folder / cards.CARD
    paths = [weights.weights_path(folder, member) for member in range(network_count)]
    if card_path.exists():
        with files.reading(card_path, "model card"):
            card = cards.read_card(folder)
            checkpoints.require_same_run(card, run, card_path)
        paths += [weights.posterior_path(folder)] * bool(card.get("posterior_state"))
        if not (absent := [path for path in paths if not path.exists()]):
            return True
        warn(f"{absent[0]} is missing, so the model is trained again")
    elif paths[0].exists() and not checkpoints.checkpoint_path(folder, 0).exists():
        raise LrdError(
            f"{paths[0]}: has no {cards.CARD} beside it to say which run made it; move it, or train into "
            "another folder"
        )
    files.require_writable(folder)
    return False
