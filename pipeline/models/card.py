"""The model card: what a model is, what its folder holds, and how it scored."""

from pathlib import Path

from ..core.storage import write_text
from ..metrics.documents import code, document
from ..metrics.results import Agreement, Results
from ..training.record import TrainingRecord
from .manifest import CARD, Manifest


def write_card(
    out: Path,
    folder: Path,
    manifest: Manifest,
    training: TrainingRecord,
    results: Results | None,
    agreement: Agreement | None = None,
) -> None:
    """Without `results`, as the train stage writes it, the card has the dev score alone."""
    base = manifest.base_model
    spelt = code(base.name) + (f" at revision {base.revision}" if base.revision else "")
    path = Path(__file__).with_name("card.md.jinja")
    card = document(path, trim_blocks=True, keep_trailing_newline=True).render(
        manifest=manifest,
        model=manifest.describe(spelt),
        training=training,
        metrics=results,
        agreement=agreement,
        texts=manifest.texts(folder),
        on_the_hub=not Path(base.name).is_absolute(),
    )
    write_text(out / "model" / CARD, card)
