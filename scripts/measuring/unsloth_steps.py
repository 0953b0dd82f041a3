"""Time Unsloth's QLoRA steps in each way that fits, and print the best. rival.py runs this."""

import json
import os
import sys
import time
from statistics import median

os.environ.update(UNSLOTH_DISABLE_STATISTICS="1", UNSLOTH_DISABLE_AUTO_UPDATES="1")

from unsloth import FastLanguageModel  # isort: skip
import torch

WARM_UP, TIMED, LABEL_TOKENS = 2, 7, 2
# Whether to checkpoint, and the passes of a step.
WAYS = ((True, 1), (False, 2), (False, 3))

job = json.load(sys.stdin)
total = torch.cuda.get_device_properties(0).total_memory
torch.cuda.set_per_process_memory_fraction(min(job["bytes"] / total, 1.0))
base, _ = FastLanguageModel.from_pretrained(job["model"], load_in_4bit=True, dtype=torch.bfloat16)
model = FastLanguageModel.get_peft_model(
    base,
    r=job["lora_rank"],
    lora_alpha=job["lora_alpha"],
    lora_dropout=0,
    use_gradient_checkpointing=True,
)
adapter = [weight for weight in model.parameters() if weight.requires_grad]
optimizer = torch.optim.AdamW(adapter, job["learning_rate"], fused=True)
shape = WARM_UP + TIMED, job["utterances_per_step"], job["length"]
steps = torch.tensor(job["tokens"], device="cuda")[: torch.Size(shape).numel()].view(shape)


def seconds_for(step: torch.Tensor, passes: int) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for rows in step.chunk(passes):
        labels = rows.clone()
        labels[:, :-LABEL_TOKENS] = -100
        with torch.autocast("cuda", torch.bfloat16):
            loss = model(input_ids=rows, labels=labels).loss / passes
        loss.backward()
    torch.nn.utils.clip_grad_norm_(adapter, job["max_grad_norm"])
    optimizer.step()
    optimizer.zero_grad()
    torch.cuda.synchronize()
    return time.perf_counter() - start


results = {}
for checkpointing, passes in WAYS:
    FastLanguageModel.for_training(model, use_gradient_checkpointing=checkpointing)
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    try:
        laps = [seconds_for(step, passes) for step in steps][WARM_UP:]
    except torch.OutOfMemoryError:
        optimizer.zero_grad()
        continue
    way = f"checkpointing {checkpointing}, passes {passes}"
    results[way] = shape[1] / median(laps), torch.cuda.max_memory_reserved() / 2**30
speed, peak = max(results.values())
best = {"utterances_a_second": speed, "tokens_an_utterance": job["length"], "peak_gib": peak}
print(json.dumps(best | {"ways": results}))
