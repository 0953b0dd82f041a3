"""Check an export against the model that it was made from, on the demo's dialogues."""

from dataclasses import replace

import numpy as np

from ..core.errors import UserError
from ..core.storage import bundled
from ..data.dialogue import Passage
from ..data.settings import Reading, SourceSettings
from ..data.source import read_dialogues
from ..llm.log_probs import LogProbs
from .manifest import Manifest

SAMPLE_DIALOGUES = 8


def sample_passages(manifest: Manifest) -> list[Passage]:
    dialogues = read_dialogues(SourceSettings(path=str(bundled("configs") / "demo.csv")))
    columns = tuple((name, "") for name in (manifest.reading or Reading()).extra_columns)
    return [
        Passage.whole(replace(d, turns=tuple(replace(t, columns=columns) for t in d.turns)))
        for d in dialogues[:SAMPLE_DIALOGUES]
    ]


def agreement(expected: LogProbs, found: LogProbs, tolerance: float) -> str:
    """`tolerance` is the mean share of probability that may move between labels."""
    moved = np.abs(expected - found).sum(1) / 2
    same = int((expected.argmax(1) == found.argmax(1)).sum())
    words = (
        f"On {len(moved)} sample turns the export gives the same label for {same}, and moves "
        f"{moved.mean():.1%} of the probability on average, {moved.max():.1%} at most."
    )
    if moved.mean() > tolerance:
        raise UserError(f"{words} That is too much, so nothing was written.")
    return words
