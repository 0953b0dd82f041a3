"""Sentence vectors, cached by the texts and the encoder."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from ..core.progress import progress_bar
from ..core.storage import cache_folder, digest, model_identity, replacing
from .settings import RetrievalSettings

FORMAT = 1
# Texts go in order of length, so small batches waste little on padding.
BATCH_SIZE = 32
CHUNK = 64 * BATCH_SIZE

Vectors = NDArray[np.float32]


class Encoder:
    """Loads its model only if some vectors are not in the cache."""

    def __init__(self, settings: RetrievalSettings) -> None:
        self.name, self.revision = settings.encoder, settings.encoder_revision

    @cached_property
    def model(self) -> Any:
        from sentence_transformers import SentenceTransformer

        from ..core.hardware import this_machine
        from ..llm.hub import fetching

        with fetching(self.name):
            return SentenceTransformer(
                self.name, revision=self.revision, device=this_machine().device
            )

    def vectors(self, texts: Sequence[str]) -> Vectors:
        """A unit vector for each text."""
        unique = sorted(set(texts), key=lambda text: (len(text), text))
        key = digest([FORMAT, model_identity(self.name), self.revision, unique])
        path = cache_folder() / "vectors" / f"{key}.safetensors"
        try:
            encoded = load_file(path)["vectors"]
        except (FileNotFoundError, SafetensorError):  # not there yet, or damaged
            encoded = self.encode(unique)
            with replacing(path) as temporary:
                save_file({"vectors": encoded}, temporary, {"format": str(FORMAT)})
        rows = {text: row for row, text in enumerate(unique)}
        vectors: Vectors = encoded[[rows[text] for text in texts]]
        return vectors

    def encode(self, texts: Sequence[str]) -> Vectors:
        """Unit vectors that are not cached, for texts that are seen only once."""
        parts = []
        with progress_bar("vectors", len(texts), "utterances") as bar:
            for start in range(0, len(texts), CHUNK):
                chunk = list(texts[start : start + CHUNK])
                parts.append(
                    self.model.encode(chunk, batch_size=BATCH_SIZE, show_progress_bar=False)
                )
                bar.update(len(chunk))
        vectors = np.concatenate(parts).astype(np.float32)
        unit: Vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
        return unit
