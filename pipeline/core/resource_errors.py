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
USE_LESS = "Set model.tokens_per_pass=512 or model.quantization=nf4, or choose a smaller model."


@contextmanager
def explain_resource_errors(
    work: str, memory_advice: str = USE_LESS, folder: Path | None = None
) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        if isinstance(error, MemoryError) or NO_MEMORY.search(str(error)):
            raise UserError(f"Out of memory ({work}). {memory_advice}") from error
        full = folder is not None and shutil.disk_usage(folder).free < FULL_DISK
        if full or NO_SPACE.search(str(error)):
            place = f" that holds {folder}" if full else ""
            raise UserError(
                f"The disk{place} is full ({work}). Finished work is kept: free some space, and "
                f"give the same command again. The error was: {error}"
            ) from error
        raise
