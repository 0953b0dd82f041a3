"""TRL's SFTTrainer, fed with prefix trees and with the loss on the label."""

from math import sqrt
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from peft import LoraConfig, get_peft_model
from torch import Tensor
from transformers import PrinterCallback, set_seed
from transformers.integrations import get_available_reporting_integrations
from trl import SFTConfig, SFTTrainer

from ..errors import UserError
from ..hardware import Machine
from ..model.likelihood import log_likelihoods, passes, takes_trees
from .objective import Objective
from .settings import TrainSettings

PACKED_ROW = 2048  # tokens, in PRC-Emo's training


def add_adapter(base: Any, settings: TrainSettings, seed: int) -> Any:
    set_seed(seed)
    model = get_peft_model(
        base,
        LoraConfig(
            task_type="CAUSAL_LM",
            target_modules="all-linear",
            r=settings.lora_rank,
            lora_alpha=settings.lora_alpha,
            lora_dropout=settings.lora_dropout,
        ),
    )
    for module in model.modules():
        # peft would copy each input to float32, only for autocast to cast it back.
        if hasattr(module, "cast_input_dtype_enabled"):
            module.cast_input_dtype_enabled = False
    return model


def trainer_arguments(
    settings: TrainSettings, machine: Machine, seed: int, folder: Path
) -> SFTConfig:
    checkpointing = settings.activation_checkpointing
    report_to = [name for name in settings.report_to.split(",") if name != "none"]
    if missing := set(report_to) - set(installed := get_available_reporting_integrations()):
        raise UserError(
            f"train.report_to: {min(missing)} is unknown or not installed. "
            f"Installed are: {', '.join(installed)}."
        )
    arguments = SFTConfig(
        output_dir=str(folder),
        seed=seed,
        use_cpu=machine.device == "cpu",
        bf16=machine.dtype == torch.bfloat16,
        fp16=machine.dtype == torch.float16,
        activation_checkpointing=(
            machine.device == "cuda" if checkpointing is None else checkpointing
        ),
        learning_rate=settings.learning_rate,
        lr_scheduler_type="linear",
        warmup_steps=settings.warmup,
        max_grad_norm=settings.max_grad_norm,
        neftune_noise_alpha=settings.neftune_alpha or None,
        # A row of the dataset is a whole step, and the dataset is the whole curriculum.
        num_train_epochs=1,
        per_device_train_batch_size=1,
        train_sampling_strategy="sequential",
        dataset_kwargs={"skip_prepare_dataset": True},
        remove_unused_columns=False,
        dataloader_pin_memory=False,
        save_strategy="no",
        logging_steps=10,
        disable_tqdm=True,
        report_to=report_to,
    )
    # Seeing several GPUs, Trainer would wrap the model in DataParallel and merge steps.
    arguments._n_gpu = min(arguments.n_gpu, 1)
    return arguments


class TreeTrainer(SFTTrainer):  # type: ignore[misc]
    """Takes each step in as many forward passes as the token budget needs."""

    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        arguments: SFTConfig,
        objective: Objective,
        tokens_per_pass: int,
    ) -> None:
        self.objective = objective
        self.tokens_per_pass = tokens_per_pass
        super().__init__(
            model=model,
            args=arguments,
            processing_class=tokenizer,
            train_dataset=Dataset.from_dict({"step": range(len(objective.steps))}),
            data_collator=lambda rows: rows[0],
        )
        self.remove_callback(PrinterCallback)
        # TRL casts a 4-bit model's adapter to bfloat16, where small updates round to nothing.
        for parameter in model.parameters():
            if parameter.requires_grad:
                parameter.data = parameter.data.float()

    def training_step(self, model: Any, inputs: dict[str, Any], *_: Any) -> Tensor:
        completions, weights = self.objective.terms(inputs["step"])
        batches = list(passes(completions, self.tokens_per_pass, takes_trees(self.model)))
        shares = torch.tensor(weights).split([batch.count for batch in batches])
        step = super().training_step
        losses = [
            step(model, {"pass": batch, "weights": share})
            for batch, share in zip(batches, shares, strict=True)
        ]
        loss = torch.stack(losses).sum()
        if not loss.isfinite():
            raise UserError(
                f"The loss is {loss.item()} at step {self.state.global_step + 1}, so training "
                "has stopped. Lower train.learning_rate, or check the base model's weights."
            )
        return loss

    def compute_loss(self, model: Any, inputs: dict[str, Any], **_: Any) -> Tensor:
        """This pass's share of the step's loss."""
        if alpha := self.args.neftune_noise_alpha:
            # NEFTune divides its noise by the root of the row's length, which for us is chance.
            length = inputs["pass"].input_ids.shape[1]
            self.model.get_input_embeddings().neftune_noise_alpha = alpha * sqrt(
                length / PACKED_ROW
            )
        weights: Tensor = inputs["weights"]
        return -(weights * log_likelihoods(model, inputs["pass"])).sum()
