"""A stage of a run: what it is given, what it may read, and what it writes."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from .resource_errors import USE_LESS


@dataclass(frozen=True)
class Stage[AnyRecipe]:
    """The runner calls `run_stage(inputs, out, **arguments)` in `module`.

    The arguments, the files in `reads` and the `external_inputs` make up the stage's fingerprint.
    """

    name: str
    module: str
    arguments: Callable[[AnyRecipe], dict[str, Any]]
    reads: tuple[str, ...]
    writes: tuple[str, ...]
    # A summary of anything that the stage reads outside the run's folder.
    external_inputs: Callable[[AnyRecipe], object] = lambda _: None
    editable: tuple[str, ...] = ()  # its files that a later stage or the user may change
    # Set for a stage that takes a `process_group`. It says whether every rank joins in.
    distributed: Callable[[AnyRecipe], bool] | None = None
    memory_advice: str = USE_LESS
    version: int = 1  # raised when the same inputs should give other files


@dataclass(frozen=True)
class StageInputs:
    """A run's folder as one stage sees it. Any other file would be missing from its fingerprint."""

    path: Path
    reads: tuple[str, ...]
    training_set: str  # the file of dialogues that the model is trained on

    def __truediv__(self, name: str) -> Path:
        if not any(map(PurePosixPath(name).is_relative_to, self.reads)):
            raise AssertionError(f"The stage reads {name}, and does not declare it.")
        return self.path / name


RunFiles = Path | StageInputs
