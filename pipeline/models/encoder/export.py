"""Write a context encoder as an int8 model for ONNX Runtime."""

import logging
import shutil
import warnings
from pathlib import Path
from typing import Any

import torch

from ...core.errors import UserError
from ...llm.log_probs import probabilities
from ..agreement import agreement, sample_passages
from ..manifest import CARD
from .manifest import ENCODER, ONNX, ONNX_WEIGHTS, TOKENIZER, EncoderManifest
from .model import ContextEncoder
from .passes import passes
from .predictor import NEEDS_ONNX, EncoderPredictor

TOLERANCE = 0.05  # the mean share of probability that may move between labels


def export_onnx(folder: Path, manifest: EncoderManifest, draft: Path, output: Path) -> str:
    if manifest.onnx:
        raise UserError(f"{folder} is an ONNX export already.")
    try:
        import onnx

        from .int8 import quantize
    except ModuleNotFoundError as error:
        raise UserError(NEEDS_ONNX) from error
    for noisy in ("torch.onnx", "onnxscript", "onnx_ir", "onnxruntime"):
        logging.getLogger(noisy).setLevel(logging.ERROR)
    model = ContextEncoder.load(folder, manifest.encoder, len(manifest.labels)).cpu()
    exported_graph, passages = _graph(model), sample_passages(manifest)
    batch = next(passes([w for passage in passages for w in model.windows.for_scoring(passage)]))
    quantize(exported_graph, {"input_ids": batch.input_ids, "turns": batch.turns})
    onnx.save(exported_graph, draft / ONNX, save_as_external_data=True, location=ONNX_WEIGHTS)
    (draft / ENCODER).mkdir()
    for name in (TOKENIZER, CARD):
        if (folder / name).exists():
            shutil.copy(folder / name, draft / name)
    exported = EncoderManifest.read(folder).model_copy(update={"onnx": True})
    exported.save(draft)
    expected, found = (
        probabilities(
            EncoderPredictor(*one).batch(lambda _: None)(passages)[0], manifest.temperature
        )
        for one in ((folder, manifest), (draft, exported))
    )
    return f"{agreement(expected, found, TOLERANCE)}\nWritten to {output}."


def _graph(model: ContextEncoder) -> Any:
    sample = torch.ones(2, 32).long(), torch.zeros(2, 32).long()
    sizes = dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC)
    with warnings.catch_warnings(action="ignore"):
        program: Any = torch.onnx.export(
            model.eval(),
            sample,
            input_names=["input_ids", "turns"],
            output_names=["logits"],
            dynamic_shapes=(sizes, sizes),
            verbose=False,
        )
    return program.model_proto
