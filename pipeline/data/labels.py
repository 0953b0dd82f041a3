"""Find labels that are probably not meant as classes, and the map that would mend them."""

import json
import re
import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from ..core.errors import UserError
from .dialogue import Dialogue, gold_labels
from .emotions import SYNONYMS, synonyms
from .settings import SourceSettings

# What annotators write when they cannot say, or cannot agree.
PLACEHOLDERS = {"xxx", "unk", "unknown", "unsure", "unclear", "tbd", "todo", "skip", "no agreement"}
FEWEST, RARE_SHARE = 3, 0.01  # a class under both is too rare to learn
MAX_LABELS = 200
SEVERAL = "several labels, but a turn has one"


@dataclass(frozen=True)
class Doubt:
    label: str
    count: int
    cause: str
    mended: str | None


def doubts(dialogues: Sequence[Dialogue]) -> list[Doubt]:
    counts = Counter(gold_labels(dialogues))
    trained = set(gold_labels(d for d in dialogues if d.split in (None, "train")))
    emotions, found = {name for names in SYNONYMS for name in names}, []
    for label, count in counts.most_common(MAX_LABELS + 1):
        parts = [
            part for part in re.split(r"""[][\s'"]*(?:[,;|/+&]|^|$)[][\s'"]*""", label) if part
        ]
        commoner = tuple(other for other in counts if counts[other] >= 10 * count)
        near = synonyms(commoner).get(label) or next(
            iter(get_close_matches(label, commoner, 1, 0.75)), None
        )
        if parts[1:] and (
            counts.keys() & set(parts) or ("/" not in label and emotions >= set(parts))
        ):
            found.append(Doubt(label, count, SEVERAL, parts[0]))
        elif label in PLACEHOLDERS or re.fullmatch(r"\?+|-{2,}", label):
            found.append(Doubt(label, count, "no emotion's name", None))
        elif (
            near
            and not re.search(r"\d", label)
            and (label not in emotions or label in synonyms((near,)))
        ):
            found.append(Doubt(label, count, f'probably "{near}"', near))
        elif label in trained and count < min(FEWEST, RARE_SHARE * counts.total()):
            found.append(Doubt(label, count, "too rare to learn", None))
    return found


def map_text(found: Sequence[Doubt], settings: SourceSettings) -> str:
    """data.label_map as it should be, in YAML."""
    mended = {doubt.label: doubt.mended for doubt in found}
    earlier = {
        old: mended.get(new, new) if new else None for old, new in settings.label_map.items()
    }
    return json.dumps(earlier | mended, ensure_ascii=False)


def refuse(found: Sequence[Doubt], settings: SourceSettings) -> None:
    """Labels that the user has declared, and a benchmark's, are as they are meant to be."""
    if found and not (settings.labels or settings.dataset):
        lines = "".join(f'\n  "{d.label}" ({d.count}): {d.cause}' for d in found[:20])
        raise UserError(
            f"{settings.path} has labels that do not look like classes:{lines}\n"
            "Check this map, in which null leaves a turn unlabelled, and add it:\n"
            f"  {shlex.quote(f'data.label_map={map_text(found, settings)}')}\n"
            "To keep the labels as they are, list them all in data.labels."
        )
