"""Watch over training: show progress, score dev after each epoch, and keep checkpoints."""

import logging
import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from peft import PeftModel, get_peft_model_state_dict, set_peft_model_state_dict
from safetensors.torch import load_file, save_file
from transformers import TrainerCallback

from ..data.dialogue import LabelSet
from ..errors import UserError
from ..evaluation.calibration import fit_temperature
from ..evaluation.metrics import Array, scores
from ..progress import progress_bar
from ..storage import read_json, replacing, sync, write_json
from ..team import ALONE, Team
from .steps import Step

log = logging.getLogger(__name__)


def judged(rows: Array, gold: Sequence[str], labels: LabelSet, metric: str) -> dict[str, float]:
    """What is recorded of an epoch, from its scores for each dev utterance and label."""
    score = scores(gold, [labels[best] for best in rows.argmax(1)])[metric]
    return {"dev_score": score, "temperature": fit_temperature(rows, gold, labels)}


def require_finite(
    loss: torch.Tensor, steps_done: int, rate: str = "train.learning_rate"
) -> torch.Tensor:
    if not loss.isfinite():
        raise UserError(
            f"The loss is {loss.item()} at step {steps_done + 1}, so training has stopped. "
            f"Lower {rate}, or check the base model's weights."
        )
    return loss


def _resumable(folder: Path) -> Any:
    """The saved progress, if every file that it needs is as it was written."""
    progress = folder / "progress.json"
    if progress.exists():
        with suppress(ValueError, LookupError, OSError):
            stored = read_json(progress)
            if all(
                (folder / name).stat().st_size == n for name, n in stored.get("sizes", {}).items()
            ):
                return stored
        log.warning("The checkpoint in %s is damaged, so training starts again.", folder)
    return {"step": 0, "epochs": []}


class Monitor(TrainerCallback):  # type: ignore[misc]
    """`progress.json` names a checkpoint only once it is whole, so a kill does no harm."""

    def __init__(
        self,
        folder: Path,
        steps: Sequence[Step],
        score_dev: Callable[[], dict[str, float]],
        interval: float,
        team: Team = ALONE,
    ) -> None:
        self.team = team
        self.folder = folder
        self.steps = steps
        self.score_dev = score_dev
        self.interval = interval
        self.saved_at = time.monotonic()
        stored = _resumable(folder)
        self.saved_step: int = stored["step"]
        self.epochs: list[dict[str, Any]] = stored["epochs"]

    @property
    def checkpoint(self) -> Path | None:
        return self.folder / f"checkpoint-{self.saved_step}" if self.saved_step else None

    @property
    def best(self) -> dict[str, Any]:
        """The epoch with the best dev score; of equals, the one that trained longest."""
        return max(self.epochs[::-1], key=lambda epoch: epoch["dev_score"])

    def train(self, trainer: Any, metric: str) -> None:
        """Train or resume. The leader's model is left as it was after the best epoch."""
        self.report: Callable[[float], None] = lambda score: trainer.log({f"eval_{metric}": score})
        trainer.add_callback(self)
        trainer.train(resume_from_checkpoint=self.checkpoint and str(self.checkpoint))
        history = trainer.state.log_history
        self.losses = [{"step": e["step"], "loss": e["loss"]} for e in history if "loss" in e]
        if not self.team.leads:
            return
        weights = load_file(self._weights(self.best["epoch"]))
        if isinstance(trainer.model, PeftModel):
            set_peft_model_state_dict(trainer.model, weights)
        else:
            trainer.model.load_state_dict(weights)
        log.info("  keeping epoch %d, the best on dev by %s", self.best["epoch"], metric)

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self.saved_step:
            log.info("  resuming after step %d of %d", self.saved_step, len(self.steps))
        self.bar = progress_bar("train", len(self.steps), "steps", done=self.saved_step)

    def on_step_end(self, args: Any, state: Any, control: Any, model: Any, **_: Any) -> None:
        self.bar.update()
        done = state.global_step
        epoch = self.steps[done - 1].epoch
        last = done == len(self.steps)
        if last or self.steps[done].epoch != epoch:
            self._end_epoch(epoch, done, model)
        due = not last and time.monotonic() - self.saved_at >= self.interval
        control.should_save = self.team.leaders(due)

    def on_log(self, args: Any, state: Any, control: Any, logs: Any, **_: Any) -> None:
        if "loss" in logs:
            self.bar.set_postfix(loss=f"{logs['loss']:.3f}", refresh=False)

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        previous, self.saved_step = self.checkpoint, state.global_step
        self.team.total(torch.zeros(1))  # waits until each process has saved its random state
        if not self.team.leads:
            return
        files = list(self.folder.glob(f"checkpoint-{self.saved_step}/*.*"))
        for file in files:
            sync(file)
        files += [self._weights(self.best["epoch"])] if self.epochs else []
        sizes = {file.relative_to(self.folder).as_posix(): file.stat().st_size for file in files}
        progress = {"step": self.saved_step, "epochs": self.epochs, "sizes": sizes}
        write_json(self.folder / "progress.json", progress)
        if previous:
            shutil.rmtree(previous)
        for epoch in self.epochs:
            if epoch is not self.best:
                self._weights(epoch["epoch"]).unlink(missing_ok=True)
        self.saved_at = time.monotonic()

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.bar.close()

    def _end_epoch(self, epoch: int, step: int, model: Any) -> None:
        utterances = sum(len(s.examples) for s in self.steps if s.epoch == epoch)
        self.epochs.append(
            {"epoch": epoch, "step": step, "utterances": utterances, **self.score_dev()}
        )
        score = self.epochs[-1]["dev_score"]
        self.report(score)
        self.bar.clear()
        log.info("  epoch %d: %d utterances, dev score %.2f", epoch, utterances, 100 * score)
        if self.best["epoch"] == epoch and self.team.leads:
            weights = (
                get_peft_model_state_dict(model, save_embedding_layers=False)
                if isinstance(model, PeftModel)
                else model.state_dict()
            )
            with replacing(self._weights(epoch)) as temporary:
                save_file(weights, temporary)

    def _weights(self, epoch: int) -> Path:
        return self.folder / f"epoch-{epoch}.safetensors"
