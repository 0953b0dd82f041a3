"""Write metrics.json, the figures, and report.html: one file with nothing to run or fetch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from platform import python_version

from ..core.storage import write_json, write_text
from ..data.dialogue import Dialogue, Turn
from ..metrics.documents import document
from ..metrics.predictions import Prediction
from ..metrics.results import Results
from ..metrics.scores import METRIC_NAMES
from ..models.manifest import Manifest
from . import charts
from .run_facts import RunFacts
from .verdicts import confusions, verdicts

MISTAKES = 12
CONTEXT_TURNS = 4
PACKAGES = ("prc-emo", "torch", "transformers", "trl", "peft", "sentence-transformers")
TITLES = {
    "meld": "MELD",
    "iemocap": "IEMOCAP",
    "emorynlp": "EmoryNLP",
    "dailydialog": "DailyDialog",
}


@dataclass(frozen=True)
class Scored:
    data: str | None  # a benchmark, or a file's name
    system: Manifest | str  # a model, or the name of another system's predictions
    results: Results
    predictions: Sequence[Prediction]
    dialogues: Sequence[Dialogue]
    run: RunFacts | None = None
    folds: int = 0


@dataclass(frozen=True)
class Mistake:
    place: int  # among the predictions
    prediction: Prediction
    context: Sequence[Turn]


def write_report(out: Path, scored: Scored) -> None:
    results, run, system = scored.results, scored.run, scored.system
    write_json(out / "metrics.json", results.model_dump())
    figures, drawn = out / "figures", {}
    figures.mkdir(exist_ok=True)
    charts.confusion_matrix(figures / "confusion", results.test.confusion)
    if run and run.training.epochs:
        metric = METRIC_NAMES[results.metric]
        drawn["Training loss and dev score by step"] = charts.learning_curve(
            figures / "learning-curve", run.training, len(run.difficulties), metric
        )
        drawn["Histogram of dialogue difficulty"] = charts.difficulty_histogram(
            figures / "difficulty", run.difficulties
        )
    manifest = None if isinstance(system, str) else system
    model = manifest and manifest.describe(Path(manifest.base_model.name).name)
    page = document(Path(__file__).with_name("report.html.jinja"), autoescape=True).render(
        data=TITLES.get(scored.data or "", scored.data or "Emotion recognition"),
        system=model.title if model else system,
        manifest=manifest,
        model=model,
        metrics=results,
        run=run,
        folds=scored.folds,
        dialogues=len({row.dialogue_id for row in scored.predictions}),
        verdicts=verdicts(results, run),
        confusions=confusions(results.test),
        charts=drawn,
        most_labels=charts.MOST_LABELS,
        mistakes=list(_mistakes(scored)),
        versions={"Python": python_version()} | {name: version(name) for name in PACKAGES},
    )
    write_text(out / "report.html", page)


def _mistakes(scored: Scored) -> Iterator[Mistake]:
    wrong = [(place, row) for place, row in enumerate(scored.predictions) if row.label != row.gold]
    wrong.sort(key=lambda pair: -pair[1].probabilities.get(pair[1].label, 0))
    turns = {dialogue.id: dialogue.turns for dialogue in scored.dialogues}
    for place, row in wrong[:MISTAKES]:
        yield Mistake(place, row, turns[row.dialogue_id][: row.turn][-CONTEXT_TURNS:])
