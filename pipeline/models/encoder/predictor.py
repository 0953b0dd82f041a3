"""Label turns with a context encoder. An ONNX export runs without importing torch."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from ...core.errors import UserError
from ...core.resource_errors import explain_resource_errors
from ...data.dialogue import Passage
from ...llm.log_probs import Advance, LogProbs
from ..family import Family
from ..predictor import Explanation, Predictor, ScoreTurns
from .manifest import ONNX, TOKENIZER, EncoderManifest
from .passes import Network, scores
from .windows import Windows

NEEDS_ONNX = 'ONNX needs more packages. In prc-emo\'s folder, run: pip install ".[onnx]"'


def onnx_network(path: Path) -> Network:
    try:
        from onnxruntime import InferenceSession
    except ModuleNotFoundError as error:
        raise UserError(NEEDS_ONNX) from error
    session = InferenceSession(path, providers=["CPUExecutionProvider"])
    return lambda input_ids, turns: session.run(None, {"input_ids": input_ids, "turns": turns})[0]


class EncoderPredictor(Predictor):
    def __init__(self, folder: Path, manifest: EncoderManifest) -> None:
        self.folder, self.manifest = folder, manifest
        try:
            self.windows = Windows((folder / TOKENIZER).read_text("utf-8"), manifest.encoder)
        except Exception as error:  # the tokenizers library raises nothing narrower
            raise UserError(f"{folder / TOKENIZER} is damaged: {error}") from error

    @cached_property
    def network(self) -> Network:
        folder, manifest = self.folder, self.manifest
        with explain_resource_errors("loading the model", Family.memory_advice):
            if manifest.onnx:
                return onnx_network(folder / ONNX)
            from .model import ContextEncoder

            return ContextEncoder.load(folder, manifest.encoder, len(manifest.labels)).network

    def load(self, stay: bool) -> None:
        self.network  # noqa: B018

    def batch(self, advance: Advance) -> ScoreTurns:
        def score(passages: Sequence[Passage]) -> tuple[LogProbs, list[Explanation]]:
            windows = [w for passage in passages for w in self.windows.for_scoring(passage)]
            found = scores(self.network, windows)
            advance(len(found))
            return found, [Explanation(shortened=cut) for w in windows for cut in w.shortened]

        return score

    def close(self) -> None:
        self.__dict__.pop("network", None)
