"""Training and prediction beside the stock recipes, on five-part prompts.

python scripts/benchmark.py --data DIR --json FILE
"""

import argparse
import platform
from importlib.metadata import version
from pathlib import Path

from measuring.contest import CONTENDERS, contest
from measuring.workload import Workload

from prc_emo.core.errors import UserError
from prc_emo.core.storage import write_json
from prc_emo.data.settings import DataSettings
from prc_emo.data.stage import read_splits
from prc_emo.llm.loading import load_tokenizer
from prc_emo.llm.settings import ModelSettings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="a folder with the benchmarks in it")
    parser.add_argument("--json", type=Path, help="where to write the figures")
    parser.add_argument("--datasets", nargs="+", default=["meld", "iemocap"])
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    options = parser.parse_args()
    base, tokenizer = ModelSettings(name=options.model), load_tokenizer(options.model, None)
    results = {}
    for dataset in options.datasets:
        try:
            splits, labels = read_splits(DataSettings(path=options.data, dataset=dataset))
        except UserError as error:
            print(f"{dataset} is left out: {error}")
            continue
        print(f"\n{dataset}")
        work = Workload.of(splits["train"], labels, tokenizer)
        results[dataset] = contest(base, work, options.repeats, options.only)
    if not results:
        raise SystemExit(2)
    ratios = [result["ratios"] for result in results.values()]
    report = {
        # Each is the lowest of the datasets'.
        "ratios": {n: min(r[n] for r in ratios if n in r) for n in ratios[0]},
        "datasets": results,
        "model": options.model,
        "platform": platform.platform(),
        "versions": {name: version(name) for name in ("torch", "transformers", "trl", "peft")},
    }
    if options.json:
        write_json(options.json, report)


if __name__ == "__main__":
    main()
