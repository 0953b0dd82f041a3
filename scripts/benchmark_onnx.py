"""A context encoder beside its int8 export, as whole commands, and beside a transformers pipeline.

python scripts/benchmark_onnx.py RUN EXPORT
"""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from prc_emo.core.storage import read_jsonl
from prc_emo.data.dialogue import labelled_passages, load_split
from prc_emo.metrics.scores import compute_metrics
from prc_emo.models.encoder.manifest import ENCODER, EncoderManifest
from prc_emo.models.encoder.predictor import EncoderPredictor

SAMPLE = 64  # turns, evenly spaced, for the pipeline


def predict(model: Path, source: Path, output: Path) -> float:
    command = [sys.executable, "-m", "prc_emo", "predict", model, source, "-o", output]
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start


def pipeline_rate(run: Path) -> float:
    """Turns a second, start-up aside. Each turn gets a pass over its window, as far as itself."""
    from transformers import pipeline

    folder = run / "model"
    windows = EncoderPredictor(folder, EncoderManifest.read(folder)).windows
    texts = [
        windows.tokenizer.decode([token for turn in window.turns[: target + 1] for token in turn])
        for passage in labelled_passages(load_split(run, "test"))
        for window in windows.for_scoring(passage)
        for target in window.targets
    ]
    sample = texts[:: max(len(texts) // SAMPLE, 1)]
    classify = pipeline("text-classification", str(folder / ENCODER), device="cpu")
    classify(sample[:2])
    start = time.perf_counter()
    classify(sample)
    return len(sample) / (time.perf_counter() - start)


def main(run: Path, export: Path) -> None:
    test = run / "data" / "test.jsonl"
    with TemporaryDirectory() as folder:
        few, output = Path(folder, "few.jsonl"), Path(folder, "out.jsonl")
        few.write_bytes(b"".join(test.read_bytes().splitlines(keepends=True)[:3]))
        for model in (run, export):
            short = sorted(predict(model, few, output) for _ in range(3))[1]
            seconds, rows = predict(model, test, output), list(read_jsonl(output))
            scored = [row for row in rows if row.get("gold")]
            scores = compute_metrics([r["gold"] for r in scored], [r["label"] for r in scored])
            print(
                f"{model}: 3 turns in {short:.1f} s; {len(rows):,} in {seconds:.1f} s, which is "
                f"{len(rows) / seconds:.1f} a second; weighted F1 {100 * scores['weighted_f1']:.2f}"
            )
    print(f"a transformers pipeline: {pipeline_rate(run):.1f} turns a second")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
