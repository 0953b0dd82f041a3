"""From a label for each turn to what happened in each conversation, and which went worst."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import UserError, did_you_mean
from ..core.storage import replacing
from ..curriculum.wheel import ANGLES
from ..data.dialogue import Dialogue, LabelSet
from ..data.emotions import colours
from ..metrics.documents import document

Row = dict[str, Any]  # a prediction row
PAGE_TURNS = 100_000  # beyond them, a page leaves out the better conversations


def negative_labels(labels: LabelSet, named: str | None) -> list[str]:
    """Those that the user names, or else those with a negative valence on the emotion wheel."""
    if named is None:
        return [label for label in labels if 90 < (ANGLES.get(label) or 0) < 270]
    names = [name.strip().lower() for name in named.split(",")]
    for name in set(names) - set(labels):
        known = f"{', '.join(labels)}.{did_you_mean(name, labels)}"
        raise UserError(f'--negative: "{name}" is not one of {known}')
    return list(dict.fromkeys(names))


def speaker_rows(dialogue: Dialogue, rows: Sequence[Row], negative: Sequence[str]) -> Iterator[Row]:
    """A row for each speaker whose turns were labelled."""
    by_speaker: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        by_speaker[row["speaker"]].append(row)
    for speaker, own in by_speaker.items():
        labels, given = list(own[0]["probabilities"]), [row["label"] for row in own]
        shares = np.array([list(row["probabilities"].values()) for row in own])
        # The share of probability that moves between one of the speaker's turns and the next.
        changes = np.abs(np.diff(shares, axis=0)).sum(1) / 2
        bad = shares[:, [label in negative for label in labels]].sum(1)
        # How a conversation ends says most about how it went, so turn k weighs k. One more turn
        # that is not negative keeps a single line from topping the list.
        weights = np.arange(1, len(own) + 1)
        yield {
            "dialogue_id": dialogue.id,
            **({"split": dialogue.split} if dialogue.split else {}),
            "speaker": speaker,
            "turns": len(own),
            "first_label": given[0],
            "last_label": given[-1],
            "negative": float(weights @ bad / (weights.sum() + 1)) if negative else None,
            "change_turn": own[changes.argmax() + 1]["turn"] if len(changes) else None,
            "change": float(changes.max()) if len(changes) else None,
            **{f"share_{label}": given.count(label) / len(own) for label in labels},
            **{f"peak_{x}": peak for x, peak in zip(labels, shares.max(0).tolist(), strict=True)},
        }


@dataclass(frozen=True)
class Shown:
    dialogue: Dialogue
    labels: dict[int, tuple[str, float]]  # by turn, with its probability
    worst: Row  # the row of the speaker who fared worst


def write_page(
    path: Path,
    source: str,
    conversations: Iterable[tuple[Dialogue, list[Row]]],
    labels: LabelSet,
    negative: Sequence[str],
) -> None:
    """One file, with nothing to run or fetch."""
    found = [
        Shown(
            dialogue,
            {row["turn"]: (row["label"], row["probabilities"][row["label"]]) for row in rows},
            max(speaker_rows(dialogue, rows, negative), key=lambda row: row["negative"]),
        )
        for dialogue, rows in conversations
        if rows
    ]
    found.sort(key=lambda shown: -shown.worst["negative"])
    before = np.cumsum([0, *(len(shown.dialogue.turns) for shown in found[:-1])])
    page = document(Path(__file__).with_name("conversations.html.jinja"), autoescape=True).stream(
        source=Path(source).name,
        conversations=found[: np.searchsorted(before, PAGE_TURNS)],
        total=len(found),
        colours=colours(labels),
        places={label: place for place, label in enumerate(labels)},
        negative=negative,
    )
    with replacing(path) as temporary:
        page.dump(str(temporary), "utf-8")
