"""The train stage: fine-tune an adapter along the curriculum and keep the best one on dev."""

import logging
import os
from dataclasses import asdict
from pathlib import Path

from safetensors.numpy import load_file

from ..curriculum.schedule import plan_epochs, step_targets
from ..curriculum.settings import CurriculumSettings
from ..curriculum.stage import load_curriculum
from ..curriculum.wheel import Wheel
from ..data.dialogue import NEUTRAL, gold_labels, load_labels, load_split, load_taught, taught_file
from ..errors import UserError
from ..evaluation.calibration import fit_temperature
from ..evaluation.card import render_card
from ..evaluation.metrics import scores
from ..hardware import this_machine
from ..knowledge.settings import KnowledgeSettings
from ..model.folder import CARD, Manifest, save_model
from ..model.loading import pinned
from ..model.scoring import LocalScorer
from ..model.settings import ModelSettings
from ..prompting.settings import PromptSettings
from ..prompting.stage import load_answers, load_prompts
from ..retrieval.settings import RetrievalSettings
from ..storage import file_digest, read_json, write_json, write_text
from ..team import Team
from .monitor import Monitor
from .objective import Objective, Teaching, label_weights
from .settings import TrainSettings
from .steps import plan_steps
from .trainer import make_trainer

log = logging.getLogger(__name__)


def run_stage(
    run: Path,
    out: Path,
    settings: TrainSettings,
    curriculum: CurriculumSettings,
    base: ModelSettings,
    prompt: PromptSettings,
    knowledge: KnowledgeSettings,
    retrieval: RetrievalSettings,
    metric: str,
    seed: int,
    team: Team,
) -> None:
    labels, answers = load_labels(run), load_answers(run)
    if metric == "micro_f1_without_neutral" and not set(labels) & set(NEUTRAL):
        raise UserError(f"The metric {metric} needs a label called {' or '.join(NEUTRAL)}.")
    dialogues = load_taught(run, "train")
    buckets = [bucket for _, bucket in load_curriculum(run)]
    epochs = plan_epochs(curriculum, settings.epochs)
    steps = plan_steps(
        [[d for d, bucket in enumerate(buckets) if bucket <= epoch.buckets] for epoch in epochs],
        [len(dialogue.targets) for dialogue in dialogues],
        settings.utterances_per_step,
        seed,
    )
    wheel = Wheel(labels, curriculum.wheel)
    gold = [labels.index(label) for label in gold_labels(dialogues)]
    teacher = run / "teacher"
    taught = read_json(teacher / "summary.json") if teacher.exists() else None
    objective = Objective(
        prompts=load_prompts(run, "train"),
        gold=gold,
        answers=answers.trained,
        steps=steps,
        targets=list(step_targets((epochs[step.epoch - 1] for step in steps), wheel, curriculum)),
        label_weights=label_weights(gold, settings.balance),
        whole_prompt=settings.loss == "all",
        teaching=Teaching(**load_file(teacher / "targets.safetensors")) if taught else None,
    )

    machine, base = this_machine(), pinned(base)
    checkpoints = out / ".checkpoints"
    os.environ["TENSORBOARD_LOGGING_DIR"] = str(run / "tensorboard" / out.name)
    trainer = make_trainer(base, settings, objective, seed, checkpoints, team)
    model = trainer.model

    dev_prompts, dev_gold = load_prompts(run, "dev"), gold_labels(load_split(run, "dev"))
    scorer = LocalScorer(model, answers.scored, team.leaders(trainer.tokens_per_pass), team)

    def score_dev() -> dict[str, float]:
        rows = scorer.split_scores(dev_prompts, "dev")
        score = scores(dev_gold, [labels[best] for best in rows.argmax(1)])[metric]
        trainer.log({f"eval_{metric}": score})
        return {"dev_score": score, "temperature": fit_temperature(rows, dev_gold, labels)}

    monitor = Monitor(checkpoints, steps, score_dev, settings.checkpoint_seconds, team)
    trainer.add_callback(monitor)
    trainer.train(resume_from_checkpoint=monitor.checkpoint and str(monitor.checkpoint))
    if not team.leads:
        return
    monitor.restore_best(model)
    log.info("  keeping epoch %d, the best on dev by %s", monitor.best["epoch"], metric)

    if retrieval.k:
        revision = read_json(run / "bank" / "summary.json")["encoder_revision"]
        retrieval = retrieval.model_copy(update={"encoder_revision": revision})
    manifest = Manifest(
        labels=labels,
        temperature=monitor.best["temperature"],
        base_model=base,
        prompt=prompt,
        knowledge=knowledge,
        retrieval=retrieval,
    )
    save_model(out / "model", model, trainer.processing_class, manifest, run)
    history = trainer.state.log_history
    record = {
        "seed": seed,
        "device": machine.device,
        "precision": str(machine.dtype).removeprefix("torch."),
        "metric": metric,
        "utterances": len(gold),
        "data_digest": file_digest(taught_file(run, "train")),
        "teacher": taught,
        "kept_epoch": monitor.best["epoch"],
        "epochs": [e | asdict(epochs[e["epoch"] - 1]) for e in monitor.epochs],
        "losses": [{"step": e["step"], "loss": e["loss"]} for e in history if "loss" in e],
    }
    write_json(out / "training.json", record)
    write_text(out / "model" / CARD, render_card(out / "model", record))
