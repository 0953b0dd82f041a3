"""The train stage: fine-tune an adapter along the curriculum and keep the best one on dev."""

import logging
import os
from dataclasses import asdict
from pathlib import Path

from ..curriculum.schedule import plan_epochs, step_targets
from ..curriculum.settings import CurriculumSettings
from ..curriculum.stage import load_curriculum
from ..curriculum.wheel import Wheel
from ..data.dialogue import NEUTRAL, gold_labels, load_labels, load_split
from ..errors import UserError
from ..evaluation.metrics import scores
from ..hardware import this_machine
from ..knowledge.settings import KnowledgeSettings
from ..model.folder import Manifest, save_model
from ..model.loading import load_base_model, load_tokenizer, pinned
from ..model.scoring import label_probabilities
from ..model.settings import ModelSettings
from ..prompting.settings import PromptSettings
from ..prompting.stage import load_answers, load_prompts
from ..retrieval.settings import RetrievalSettings
from ..storage import write_json
from .monitor import Monitor
from .objective import Objective, label_weights
from .settings import TrainSettings
from .steps import plan_steps
from .trainer import TreeTrainer, add_adapter, trainer_arguments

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
) -> None:
    labels, answers = load_labels(run), load_answers(run)
    if metric == "micro_f1_without_neutral" and not set(labels) & set(NEUTRAL):
        raise UserError(f"The metric {metric} needs a label called {' or '.join(NEUTRAL)}.")
    dialogues = load_split(run, "train")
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
    objective = Objective(
        prompts=load_prompts(run, "train"),
        gold=gold,
        answers=answers.trained,
        steps=steps,
        targets=list(step_targets((epochs[step.epoch - 1] for step in steps), wheel, curriculum)),
        label_weights=label_weights(gold, settings.balance),
        whole_prompt=settings.loss == "all",
    )

    machine, base = this_machine(), pinned(base)
    checkpoints = out / ".checkpoints"
    os.environ["TENSORBOARD_LOGGING_DIR"] = str(run / "tensorboard" / out.name)
    arguments = trainer_arguments(settings, machine, seed, checkpoints)
    tokenizer = load_tokenizer(base.name, base.revision)
    model = add_adapter(load_base_model(base, machine), settings, seed)
    trainer = TreeTrainer(model, tokenizer, arguments, objective, base.tokens_per_pass)

    dev_prompts, dev_gold = load_prompts(run, "dev"), gold_labels(load_split(run, "dev"))

    def score_dev() -> float:
        rows = label_probabilities(model, dev_prompts, answers.scored, base.tokens_per_pass, "dev")
        score = scores(dev_gold, [labels[best] for best in rows.argmax(1)])[metric]
        trainer.log({f"eval_{metric}": score})
        return score

    monitor = Monitor(checkpoints, steps, score_dev, settings.checkpoint_seconds)
    trainer.add_callback(monitor)
    trainer.train(resume_from_checkpoint=monitor.checkpoint and str(monitor.checkpoint))
    monitor.restore_best(model)
    log.info("  keeping epoch %d, the best on dev by %s", monitor.best["epoch"], metric)

    manifest = Manifest(
        labels=labels, base_model=base, prompt=prompt, knowledge=knowledge, retrieval=retrieval
    )
    save_model(out / "model", model, tokenizer, manifest, run)
    history = trainer.state.log_history
    write_json(
        out / "training.json",
        {
            "seed": seed,
            "device": machine.device,
            "precision": str(machine.dtype).removeprefix("torch."),
            "kept_epoch": monitor.best["epoch"],
            "epochs": [e | asdict(epochs[e["epoch"] - 1]) for e in monitor.epochs],
            "losses": [{"step": e["step"], "loss": e["loss"]} for e in history if "loss" in e],
        },
    )
