"""The folder that `score` and `cross-validate` write: a run's scores, without a run."""

from pathlib import Path

from ..core.errors import UserError
from ..core.storage import CLUTTER, is_run
from ..data.settings import SourceSettings
from ..evaluation.report import Scored, write_report
from ..evaluation.summary import scores_text
from ..metrics.predictions import FILES, save_predictions

OURS = (FILES["test"], "metrics.json", "report.html", "figures")


def check_folder(output: Path) -> None:
    """Earlier scores may be replaced, and nothing else."""
    if output.is_file() or is_run(output):
        raise UserError(
            f"{output} is a {'file' if output.is_file() else 'run'}. Name a new folder."
        )
    names = {path.name for path in output.glob("*")} - set(CLUTTER)
    if names & set(OURS) and not names >= set(OURS):
        raise UserError(f"{output} has its own {min(names & set(OURS))}. Name a new folder.")


def title_of(data: SourceSettings) -> str:
    return data.dataset or Path(str(data.path)).name


def write_scores(output: Path, scored: Scored) -> str:
    """Gives the summary for the terminal."""
    output.mkdir(parents=True, exist_ok=True)
    save_predictions(output, "test", scored.predictions)
    write_report(output, scored)
    return f"{scores_text(scored.results)}\nPredictions, metrics and report.html are in {output}"
