"""Keep the student's dev and test dialogues out of all that it learns from.

An export of all chats holds them in other shapes: longer, cut short, or with a line edited. So a
dialogue is known by its passages, and not by its whole text.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from ..core.errors import UserError
from ..core.storage import MANIFEST
from ..data.dialogue import Dialogue, is_distinctive, load_split, read_rows
from .inputs import training_set
from .origin import Origin

STOCK = 10  # dialogues; far more than an export has versions of one


def passages(dialogues: Sequence[Dialogue]) -> set[str]:
    """Turns, and pairs of adjacent turns, that are too long to recur by chance."""
    found = set()
    for dialogue in dialogues:
        lines = dialogue.wording.split("\n")
        found |= {*lines, *map(" ".join, pairwise(lines))}
    return set(filter(is_distinctive, found))


class HeldOut:
    def __init__(
        self,
        dialogues: Sequence[Dialogue],
        train: Sequence[Dialogue],
        unlabelled: Sequence[Dialogue] = (),
    ) -> None:
        self.dialogues = dialogues
        # What the student's own training split has too, such as a stock greeting, tells nothing.
        # Nor does what many unlabelled dialogues have.
        counts = Counter(found for dialogue in unlabelled for found in passages([dialogue]))
        stock = {found for found, count in counts.items() if count >= STOCK}
        self.telltales = passages(dialogues) - passages(train) - stock
        self.wordings = {dialogue.wording for dialogue in dialogues}
        self.turns = {(d.id, turn.text) for d in dialogues for turn in d.turns}
        self.groups = {dialogue.group for dialogue in dialogues} - {None}

    def resembles(self, dialogue: Dialogue) -> bool:
        """Any sign is enough, as leaving an unlabelled dialogue out costs little."""
        return (
            dialogue.split in ("dev", "test")
            or dialogue.group in self.groups
            or dialogue.wording in self.wordings
            or any((dialogue.id, turn.text) in self.turns for turn in dialogue.turns)
            or not self.telltales.isdisjoint(passages([dialogue]))
        )

    def check_learnt(self, teacher: Path, who: str = "The teacher") -> None:
        if not (origin := Origin.of(teacher)):
            raise UserError(
                f"{teacher} has other data than its model learnt from. Finish that run."
            )
        found = origin.learnt(with_dev=False)
        # With an earlier model gone, any dialogue that it labelled may carry its gold labels.
        taught = training_set(bool(origin.training.teacher))
        learnt = passages(found.dialogues + ([] if found.complete else read_rows(teacher / taught)))
        seen = []
        for dialogue in self.dialogues:
            telltales = passages([dialogue]) & self.telltales
            if telltales and 2 * len(telltales & learnt) >= len(telltales):
                seen.append(dialogue.id)
        if seen:
            raise UserError(
                f"{who} was trained on {len(seen)} of this recipe's dev and test dialogues "
                f'("{seen[0]}" is one), which would leak into its score. Train both '
                "with the same data settings."
            )


def check_continued(run: Path, model: Path) -> None:
    """A model that is trained further must not have learnt from this run's dev or test either."""
    if (model / MANIFEST).is_file() and (model.parent / "data" / "train.jsonl").is_file():
        held_out = HeldOut(
            load_split(run, "dev") + load_split(run, "test"), load_split(run, "train")
        )
        held_out.check_learnt(model.parent, f"The model in {model}")
