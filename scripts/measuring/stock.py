"""The baselines, with nothing but TRL, peft and transformers."""

from collections.abc import Sequence
from tempfile import TemporaryDirectory
from typing import Any

import torch
from datasets import Dataset
from peft import LoraConfig
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    BitsAndBytesConfig,
    PrinterCallback,
    TrainerCallback,
)
from trl import SFTConfig, SFTTrainer

from prc_emo.core.hardware import this_machine
from prc_emo.llm.settings import ModelSettings
from prc_emo.training.settings import TrainSettings

from .meter import Lap, Meter
from .workload import SETTINGS, Workload

Rounds = Sequence[Sequence[int]]  # the utterances of the warm-up, and of each repeat

PACKED_ROW, PACKED_ROWS = 2048, 4
FORWARD_BATCH = 4  # as fast as any of 1, 2, 4 and 12 on a CPU


def load(base: ModelSettings, attention: str) -> Any:
    machine = this_machine()
    four_bit = BitsAndBytesConfig(
        load_in_4bit=True,
        bnb_4bit_quant_type="nf4",
        bnb_4bit_use_double_quant=True,
        bnb_4bit_compute_dtype=machine.dtype,
    )
    return AutoModelForCausalLM.from_pretrained(
        base.name,
        dtype=machine.dtype,
        device_map={"": torch.device(machine.device)},
        quantization_config=four_bit if base.quantization else None,
        attn_implementation=attention,
    )


def _train(
    base: ModelSettings, attention: str, rows: Any, dropout: float, **options: Any
) -> list[Lap]:
    """A lap is an optimizer step."""
    machine, model = this_machine(), load(base, attention)
    meter, seen = Meter(model), []

    class Counting(SFTTrainer):  # type: ignore[misc]
        def training_step(self, model: Any, inputs: Any, *more: Any) -> Any:
            starts = inputs.get("position_ids")
            seen.append(len(inputs["input_ids"]) if starts is None else int((starts == 0).sum()))
            return super().training_step(model, inputs, *more)

    class Timing(TrainerCallback):  # type: ignore[misc]
        def on_step_end(self, *_: Any, **__: Any) -> None:
            meter.lap(sum(seen))
            seen.clear()

    with TemporaryDirectory() as folder:
        arguments = SFTConfig(
            output_dir=folder,
            use_cpu=machine.device == "cpu",
            bf16=machine.dtype == torch.bfloat16,
            fp16=machine.dtype == torch.float16,
            learning_rate=SETTINGS.learning_rate,
            max_grad_norm=SETTINGS.max_grad_norm,
            neftune_noise_alpha=SETTINGS.neftune_alpha,
            save_strategy="no",
            report_to=[],
            disable_tqdm=True,
            dataloader_pin_memory=False,
            max_length=PACKED_ROW,
            **options,
        )
        arguments._n_gpu = min(arguments.n_gpu, 1)
        adapter = LoraConfig(
            task_type="CAUSAL_LM",
            target_modules="all-linear",
            r=SETTINGS.lora_rank,
            lora_alpha=SETTINGS.lora_alpha,
            lora_dropout=dropout,
        )
        trainer = Counting(
            model=model,
            args=arguments,
            train_dataset=Dataset.from_list(rows),
            processing_class=AutoTokenizer.from_pretrained(base.name),
            peft_config=adapter,
            callbacks=[Timing()],
        )
        trainer.remove_callback(PrinterCallback)
        trainer.train()
    return meter.laps


def train_reference(base: ModelSettings, work: Workload, kind: str, rounds: Rounds) -> list[Lap]:
    """PRC-Emo's released recipe: four packed rows a step, loss on all tokens, checkpointing."""
    examples = [example for step in work.steps[:100] for example in step]
    rows = [{"input_ids": work.completion(kind, e).tokens.tolist()} for e in examples]
    return _train(
        base,
        "sdpa",
        rows,
        TrainSettings().lora_dropout,
        packing=True,
        activation_checkpointing=True,
        # A row at a time. TRL would join the four into one, and attend over all of it.
        per_device_train_batch_size=1,
        gradient_accumulation_steps=PACKED_ROWS,
        max_steps=len(rounds),
    )


def train_best(base: ModelSettings, work: Workload, kind: str, rounds: Rounds) -> list[Lap]:
    """Loss on the label. On a CPU these are the fastest settings that we found."""
    rows = []
    for completion in (work.completion(kind, example) for some in rounds for example in some):
        tokens, unscored = completion.tokens.tolist(), len(completion.tokens) - completion.scored
        rows.append({"input_ids": tokens, "labels": [-100] * unscored + tokens[unscored:]})
    on_gpu = this_machine().device == "cuda"
    batch = 4 if on_gpu else 1
    return _train(
        base,
        "sdpa" if on_gpu else "eager",
        rows,
        SETTINGS.lora_dropout,
        activation_checkpointing=on_gpu,  # an 8B model does not fit in 24 GB without
        per_device_train_batch_size=batch,
        gradient_accumulation_steps=len(rounds[0]) // batch,
        train_sampling_strategy="sequential",
        num_train_epochs=1,
    )


@torch.no_grad()
def generate(base: ModelSettings, work: Workload, kind: str, rounds: Rounds) -> list[Lap]:
    """A prompt at a time, and no more tokens than a label and its end."""
    model = load(base, "sdpa")
    meter, length = Meter(model), min(map(len, work.answers.trained))
    for examples in rounds:
        for example in examples:
            prompt = torch.tensor(work.prompts[kind][example], device=model.device).long()[None]
            model.generate(
                prompt,
                attention_mask=torch.ones_like(prompt),
                do_sample=False,
                min_new_tokens=length,
                max_new_tokens=length,
            ).cpu()
        meter.lap(len(examples))
    return meter.laps


@torch.no_grad()
def forward(base: ModelSettings, work: Workload, kind: str, rounds: Rounds) -> list[Lap]:
    """Batches of like length, padded on the right so that no mask is needed."""
    model = load(base, "sdpa")
    meter, firsts = Meter(model), [answer[0] for answer in work.answers.scored]
    for examples in rounds:
        prompts = sorted((torch.tensor(work.prompts[kind][e]).long() for e in examples), key=len)
        for start in range(0, len(prompts), FORWARD_BATCH):
            rows = prompts[start : start + FORWARD_BATCH]
            logits = model(
                torch.nn.utils.rnn.pad_sequence(rows, batch_first=True).to(model.device),
                logits_to_keep=torch.tensor([len(row) - 1 for row in rows], device=model.device),
                use_cache=False,
            ).logits
            logits.diagonal().T[:, firsts].softmax(-1).cpu()
        meter.lap(len(examples))
    return meter.laps
