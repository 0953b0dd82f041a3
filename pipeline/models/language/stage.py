"""The train stage: fine-tune an adapter along the curriculum and keep the best one on dev."""

import shutil
from functools import partial
from pathlib import Path

from ...core.distributed import ProcessGroup
from ...core.hardware import this_machine
from ...core.stage import StageInputs
from ...core.storage import read_json
from ...curriculum.settings import CurriculumSettings
from ...data.settings import Reading
from ...knowledge.settings import KnowledgeSettings
from ...llm.loading import pinned
from ...llm.scoring import LocalScorer
from ...llm.settings import ModelSettings
from ...prompting.settings import PromptSettings
from ...prompting.stage import load_answers, load_frame, load_prompts, load_roster
from ...retrieval.settings import RetrievalSettings
from ...training.loop import CHECKPOINTS, log_to_run
from ...training.monitor import DevSet, Monitor
from ...training.plan import load_plan
from ...training.settings import TrainSettings
from ..saving import finish_training
from .manifest import LanguageManifest, starting_point, weights_digest
from .objective import load_objective
from .trainer import make_trainer


def run_stage(
    run: StageInputs,
    out: Path,
    settings: TrainSettings,
    curriculum: CurriculumSettings,
    base: ModelSettings,
    prompt: PromptSettings,
    knowledge: KnowledgeSettings,
    retrieval: RetrievalSettings,
    metric: str,
    seed: int,
    reading: Reading | None,
    process_group: ProcessGroup,
) -> None:
    dev, answers = DevSet.load(run, metric), load_answers(run)
    objective = load_objective(run, settings, load_plan(run, settings, curriculum, seed), seed)

    base, earlier = starting_point(base)
    base, checkpoints = pinned(base), out / CHECKPOINTS
    log_to_run(run, out)
    trainer = make_trainer(
        base, settings, objective, seed, checkpoints, process_group, prompt.max_tokens, earlier
    )
    model = trainer.model

    budget = process_group.broadcast(trainer.tokens_per_pass)
    scorer = LocalScorer(model, answers.scored, budget, process_group)
    score_dev = partial(scorer.split_scores, load_prompts(run, "dev"), "dev")
    steps, interval = objective.plan.steps, settings.checkpoint_seconds
    monitor = Monitor(checkpoints, steps, dev, score_dev, interval, process_group)
    monitor.train(trainer)
    if not process_group.is_main:
        return

    folder = out / "model"
    model.save_pretrained(folder, save_embedding_layers=False)  # or peft asks the Hub about them
    trainer.processing_class.save_pretrained(folder)
    shutil.copytree(run / "prompts/templates", folder / "templates")
    if retrieval.k:
        shutil.copytree(run / "bank/index", folder / "bank")
        revision = read_json(folder / "bank" / "encoder.json")["revision"]
        retrieval = retrieval.model_copy(update={"encoder_revision": revision})
    manifest = LanguageManifest(
        labels=dev.labels,
        temperature=monitor.best.temperature,
        base_model=base,
        base_digest=weights_digest(base),
        prompt=prompt,
        frame=load_frame(run),
        roster=load_roster(run) if prompt.numbered_speakers else (),
        knowledge=knowledge,
        retrieval=retrieval,
        reading=reading,
    )
    finish_training(run, out, manifest, monitor, curriculum, this_machine().dtype, seed)
