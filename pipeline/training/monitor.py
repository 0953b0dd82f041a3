"""Watch over training: show progress, score dev after each epoch, and keep checkpoints."""

import logging
import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from peft import PeftModel, get_peft_model_state_dict, set_peft_model_state_dict
from safetensors.torch import load_file, save_file
from transformers import TrainerCallback

from ..core.distributed import SINGLE_PROCESS, ProcessGroup
from ..core.errors import UserError
from ..core.progress import progress_bar
from ..core.stage import StageInputs
from ..core.storage import read_json, replacing, sync, write_json
from ..data.dialogue import LabelSet, gold_labels, is_taught, load_examples, load_labels
from ..metrics.calibration import fit_temperature
from ..metrics.scores import Array, check_metric, compute_metrics
from .record import EpochRecord, LossRecord
from .steps import Step

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DevSet:
    """The dev labels and the metric by which the best epoch is chosen."""

    gold: Sequence[str]
    labels: LabelSet
    metric: str
    taught: bool = False  # the labels are a teacher's, so a score is only agreement with it

    @classmethod
    def load(cls, run: StageInputs, metric: str) -> "DevSet":
        check_metric(metric, labels := load_labels(run))
        return cls(gold_labels(load_examples(run, "dev")), labels, metric, is_taught(run, "dev"))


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
        dev: DevSet,
        score_dev: Callable[[], Array],
        interval: float,
        process_group: ProcessGroup = SINGLE_PROCESS,
    ) -> None:
        self.process_group = process_group
        self.folder = folder
        self.steps = steps
        self.dev = dev
        self.score_dev = score_dev  # gives a score for each dev utterance and label
        self.interval = interval
        self.saved_at = time.monotonic()
        stored = _resumable(folder)
        self.saved_step: int = stored["step"]
        self.epochs = [EpochRecord(**epoch) for epoch in stored["epochs"]]

    @property
    def checkpoint(self) -> Path | None:
        return self.folder / f"checkpoint-{self.saved_step}" if self.saved_step else None

    @property
    def best(self) -> EpochRecord:
        """The epoch with the best dev score; of equals, the one that trained longest."""
        return max(self.epochs[::-1], key=lambda epoch: epoch.dev_score)

    def train(self, trainer: Any) -> None:
        """Train or resume. The main process's model is left as it was after the best epoch."""
        self.log_metrics = trainer.log
        trainer.add_callback(self)
        trainer.train(resume_from_checkpoint=self.checkpoint and str(self.checkpoint))
        history = trainer.state.log_history
        self.losses = [LossRecord(**e) for e in history if "loss" in e]
        if not self.process_group.is_main:
            return
        weights = load_file(self._weights(self.best.epoch))
        if isinstance(trainer.model, PeftModel):
            set_peft_model_state_dict(trainer.model, weights)
        else:
            trainer.model.load_state_dict(weights)
        by = "agreement" if self.dev.taught else self.dev.metric
        log.info("  keeping epoch %d, the best on dev by %s", self.best.epoch, by)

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
        control.should_save = self.process_group.broadcast(due)

    def on_log(self, args: Any, state: Any, control: Any, logs: Any, **_: Any) -> None:
        if "loss" in logs:
            self.bar.set_postfix(loss=f"{logs['loss']:.3f}", refresh=False)

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        previous, self.saved_step = self.checkpoint, state.global_step
        self.process_group.all_reduce(
            torch.zeros(1)
        )  # waits until each process has saved its random state
        if not self.process_group.is_main:
            return
        files = list(self.folder.glob(f"checkpoint-{self.saved_step}/*.*"))
        for file in files:
            sync(file)
        files += [self._weights(self.best.epoch)] if self.epochs else []
        sizes = {file.relative_to(self.folder).as_posix(): file.stat().st_size for file in files}
        epochs = [epoch.model_dump() for epoch in self.epochs]
        progress = {"step": self.saved_step, "epochs": epochs, "sizes": sizes}
        write_json(self.folder / "progress.json", progress)
        if previous:
            shutil.rmtree(previous)
        for epoch in self.epochs:
            if epoch is not self.best:
                self._weights(epoch.epoch).unlink(missing_ok=True)
        self.saved_at = time.monotonic()

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.bar.close()

    def _end_epoch(self, epoch: int, step: int, model: Any) -> None:
        utterances = sum(len(s.examples) for s in self.steps if s.epoch == epoch)
        rows, dev = self.score_dev(), self.dev
        score = compute_metrics(dev.gold, [dev.labels[best] for best in rows.argmax(1)])[dev.metric]
        temperature = fit_temperature(rows, dev.gold, dev.labels)
        self.epochs.append(
            EpochRecord(
                epoch=epoch,
                step=step,
                utterances=utterances,
                dev_score=score,
                temperature=temperature,
            )
        )
        self.log_metrics({f"eval_{'agreement' if dev.taught else dev.metric}": score})
        self.bar.clear()
        title = "agreement with the teacher" if dev.taught else "dev score"
        log.info("  epoch %d: %d utterances, %s %.2f", epoch, utterances, title, 100 * score)
        if self.best.epoch == epoch and self.process_group.is_main:
            weights = (
                get_peft_model_state_dict(model, save_embedding_layers=False)
                if isinstance(model, PeftModel)
                else model.state_dict()
            )
            with replacing(self._weights(epoch)) as temporary:
                save_file(weights, temporary)

    def _weights(self, epoch: int) -> Path:
        return self.folder / f"epoch-{epoch}.safetensors"
