"""Progress bars with the time left, thinned out when the output is a log file."""

import sys
from typing import Any

from tqdm import tqdm

from .distributed import ProcessGroup


def progress_bar(description: str, total: int, unit: str, done: int = 0) -> Any:
    return tqdm(
        desc=description,
        total=total,
        initial=done,
        unit=f" {unit}",
        mininterval=0.2 if sys.stderr.isatty() else 30,
        maxinterval=60,
        smoothing=0.05,
        leave=False,
        delay=1,
        disable=not ProcessGroup.launched().is_main,
    )
