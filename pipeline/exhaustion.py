"""Say what to change when memory or disk runs out. Libraries report both in many ways."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import UserError

NO_MEMORY = re.compile("out of memory|can't allocate memory|ALLOC_FAILED")
NO_SPACE = re.compile("No space left|quota exceeded|disk is full")
# PyTorch's own writer names no cause, but leaves its partial file behind.
FULL_DISK = 2**20
SMALLER = {
    "knowledge": "Lower knowledge.batch_size, or choose a smaller knowledge.model.",
    "train": "Set model.tokens_per_pass=1024 and train.activation_checkpointing=true; training "
    "resumes from its last checkpoint. If that is not enough, lower prompt.max_tokens, set "
    "model.quantization=nf4, or choose a smaller model.",
}
OTHERWISE = "Set model.tokens_per_pass=512 or model.quantization=nf4, or choose a smaller model."
CLASSIC = (
    "Lower classic.encoder.utterances_per_step or train.utterances_per_step, or train with a "
    "smaller encoder in model.name."
)


@contextmanager
def explained_failures(
    work: str, folder: Path | None = None, classic: bool = False
) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        if isinstance(error, MemoryError) or NO_MEMORY.search(str(error)):
            advice = CLASSIC if classic else SMALLER.get(work, OTHERWISE)
            raise UserError(f"Out of memory ({work}). {advice}") from error
        full = folder is not None and shutil.disk_usage(folder).free < FULL_DISK
        if full or NO_SPACE.search(str(error)):
            place = f" that holds {folder}" if full else ""
            raise UserError(
                f"The disk{place} is full ({work}). Finished work is kept: free some space, and "
                f"give the same command again. The error was: {error}"
            ) from error
        raise
