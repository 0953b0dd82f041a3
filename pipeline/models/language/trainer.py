"""TRL's SFTTrainer, fed with prefix trees and with the loss on the label."""

import logging
from contextlib import nullcontext
from math import inf, sqrt
from pathlib import Path
from typing import Any

import numpy as np
import torch
from datasets import Dataset
from peft import LoraConfig, PeftModel, get_peft_model
from torch import Tensor
from transformers import Conv1D, GradientCheckpointingLayer, PrinterCallback, set_seed
from trl import SFTConfig, SFTTrainer

from ...core.distributed import SINGLE_PROCESS, ProcessGroup
from ...core.errors import UserError
from ...core.hardware import this_machine
from ...llm.attention.patterns import takes_trees
from ...llm.lean.swap import is_lean, use_lean_adapter
from ...llm.likelihood import log_likelihoods, passes
from ...llm.loading import load_base_model, load_tokenizer
from ...llm.memory import LARGEST_PASS, Budget, training_budget
from ...llm.settings import ModelSettings
from ...training.loop import trainer_arguments
from ...training.monitor import require_finite
from ...training.settings import TrainSettings
from .objective import Objective

log = logging.getLogger(__name__)

PACKED_ROW = 2048  # tokens, in PRC-Emo's training


def make_trainer(
    base: ModelSettings,
    settings: TrainSettings,
    objective: Objective,
    seed: int,
    folder: Path,
    process_group: ProcessGroup = SINGLE_PROCESS,
    longest: float = inf,
    earlier: Path | None = None,
) -> "TreeTrainer":
    """`longest` bounds the tokens of any prompt that the model will be given."""
    machine, tokenizer = this_machine(), load_tokenizer(base.name, base.revision)
    model = add_adapter(load_base_model(base, machine, longest), settings, seed, earlier)
    longest, chosen = objective.longest, settings.activation_checkpointing
    budget = training_budget(model, longest, objective.scored_share(), chosen)
    tokens = base.tokens_per_pass or budget.tokens_per_pass(longest, LARGEST_PASS[machine.device])
    checkpointed = budget.checkpointed_layers(max(tokens, longest))
    if machine.device == "cuda" or checkpointed:
        log.info("  up to %d tokens a pass and %d checkpointed layers", tokens, checkpointed)
    arguments = trainer_arguments(
        SFTConfig,
        settings,
        machine.dtype,
        seed,
        folder,
        activation_checkpointing=bool(checkpointed),
        neftune_noise_alpha=settings.neftune_alpha or None,
        dataset_kwargs={"skip_prepare_dataset": True},
    )
    return TreeTrainer(model, tokenizer, arguments, objective, budget, tokens, process_group)


def adapted_layers(base: Any) -> list[str]:
    """The linear layers that text passes through.

    peft's "all-linear" also takes a vision tower, which gets no gradient, and fused experts,
    which take no dropout.
    """
    decoder = set(base.get_decoder().modules()) - {base.get_output_embeddings()}
    return [
        name
        for name, layer in base.named_modules()
        if layer in decoder and isinstance(layer, torch.nn.Linear | Conv1D)
    ]


def _earlier_config(folder: Path, settings: TrainSettings) -> Any:
    config = LoraConfig.from_pretrained(folder)
    if (config.r, config.lora_alpha) != (settings.lora_rank, settings.lora_alpha):
        raise UserError(
            f"An adapter keeps its shape. To continue from {folder}, set "
            f"train.lora_rank={config.r} train.lora_alpha={config.lora_alpha}."
        )
    return config


def add_adapter(base: Any, settings: TrainSettings, seed: int, earlier: Path | None = None) -> Any:
    """A new adapter, or the one in `earlier` to train further."""
    set_seed(seed)
    config = LoraConfig(
        task_type="CAUSAL_LM",
        target_modules=adapted_layers(base),
        r=settings.lora_rank,
        lora_alpha=settings.lora_alpha,
    )
    if earlier:
        config = _earlier_config(earlier, settings)
    config.lora_dropout = settings.lora_dropout
    try:
        model = (
            PeftModel.from_pretrained(base, earlier, config=config, is_trainable=True)
            if earlier
            else get_peft_model(base, config)
        )
    except ValueError as error:
        raise UserError(f"{base.name_or_path} takes no LoRA adapter: {error}") from error
    for module in model.modules():
        # peft would copy each input to float32, only for autocast to cast it back.
        if hasattr(module, "cast_input_dtype_enabled"):
            module.cast_input_dtype_enabled = False
    if is_lean(base):
        use_lean_adapter(model)
    return model


class TreeTrainer(SFTTrainer):  # type: ignore[misc]
    """Takes each step in as many forward passes as the token budget needs.

    The ranks share out every step, so the curriculum and the batch size are those of one process.
    """

    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        arguments: SFTConfig,
        objective: Objective,
        budget: Budget,
        tokens_per_pass: int,
        process_group: ProcessGroup = SINGLE_PROCESS,
    ) -> None:
        self.process_group = process_group
        self.objective = objective
        self.budget, self.tokens_per_pass = budget, tokens_per_pass
        modules = model.get_decoder().modules()
        self.layers = [layer for layer in modules if isinstance(layer, GradientCheckpointingLayer)]
        super().__init__(
            model=model,
            args=arguments,
            processing_class=tokenizer,
            # Rows are dealt to the processes in turn, and each must get every step.
            train_dataset=Dataset.from_dict(
                {"step": np.arange(len(objective.plan.steps)).repeat(process_group.world_size)}
            ),
            data_collator=lambda rows: rows[0],
        )
        self.remove_callback(PrinterCallback)
        # TRL casts a 4-bit model's adapter to bfloat16, where small updates round to nothing.
        for parameter in model.parameters():
            if parameter.requires_grad:
                parameter.data = parameter.data.float()

    def training_step(self, model: Any, inputs: dict[str, Any], *_: Any) -> Tensor:
        completions, weights = self.objective.terms(inputs["step"])
        # A process with no share still has to join in the sum of gradients.
        mine = self.process_group.shard(completions) or completions[:1]
        shares = (
            torch.tensor(self.process_group.shard(weights) or [0.0]) * self.process_group.world_size
        )
        batches = list(passes(mine, self.tokens_per_pass, takes_trees(self.model)))
        self.step_loss, losses = torch.zeros(()), []
        for batch, share in zip(batches, shares.split([b.count for b in batches]), strict=True):
            with nullcontext() if batch is batches[-1] else self.accelerator.no_sync(model):
                self._checkpoint_for(batch.input_ids.numel())
                losses.append(super().training_step(model, {"pass": batch, "weights": share}))
        require_finite(self.process_group.all_reduce(self.step_loss), self.state.global_step)
        return torch.stack(losses).sum()

    def _checkpoint_for(self, tokens: int) -> None:
        if self.args.activation_checkpointing:
            count = self.budget.checkpointed_layers(tokens)
            for index, layer in enumerate(self.layers):
                layer.gradient_checkpointing = index < count

    def _save(self, output_dir: str, state_dict: Any = None) -> None:
        """A checkpoint needs the adapter alone. Left to itself, peft would ask the Hub first."""
        self.model.save_pretrained(output_dir, save_embedding_layers=False)

    def compute_loss(self, model: Any, inputs: dict[str, Any], **_: Any) -> Tensor:
        """This pass's share of the step's loss."""
        if alpha := self.args.neftune_noise_alpha:
            # NEFTune divides its noise by the root of the row's length, which for us is chance.
            length = inputs["pass"].input_ids.shape[1]
            self.model.get_input_embeddings().neftune_noise_alpha = alpha * sqrt(
                length / PACKED_ROW
            )
        weights: Tensor = inputs["weights"]
        loss = -(weights * log_likelihoods(model, inputs["pass"])).sum()
        # Read before the backward pass, so that Python can prepare the next step during it.
        self.step_loss += loss.item()
        return loss
