"""Time `prc-emo prepare` on large generated files, start-up included.

python scripts/benchmark_reading.py 100000 1000000
"""

import csv
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

WORDS = ["well", "the", "parcel", "never", "came", "thanks", "so", "much", "really", "today", "you"]
FIELDS = ["conversation_id", "turn", "role", "message", "emotion"]


def rows(count: int) -> Iterator[list[object]]:
    """Ten turns a dialogue and a dozen words a turn. As in MELD, a quarter are not ASCII."""
    generator = random.Random(0)
    for index in range(count):
        text = " ".join(generator.choices(WORDS, k=12)) + " it’s" * (index % 4 == 0)
        label = generator.choice(["joy", "anger", "neutral"])
        yield [f"c{index // 10}", index % 10, ("customer", "agent")[index % 2], text, label]


def write(path: Path, count: int) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        if path.suffix == ".csv":
            csv.writer(file).writerow(FIELDS)
            csv.writer(file).writerows(rows(count))
        else:
            file.writelines(
                json.dumps(dict(zip(FIELDS, r, strict=True))) + "\n" for r in rows(count)
            )


def main() -> None:
    for count in map(int, sys.argv[1:]):
        for suffix in (".csv", ".jsonl"):
            with tempfile.TemporaryDirectory() as folder:
                write(path := Path(folder, f"chats{suffix}"), count)
                command = ["prepare", "cpu", f"data.path={path}", f"output={folder}/run"]
                start = time.perf_counter()
                process = subprocess.Popen(
                    [sys.executable, "-m", "prc_emo", *command], stderr=subprocess.DEVNULL
                )
                _, status, usage = os.wait4(process.pid, 0)
                assert status == 0
                seconds, peak = time.perf_counter() - start, usage.ru_maxrss / 2**20
                print(f"{count:>9,} utterances, {suffix:6} {seconds:5.1f} s, {peak:.2f} GiB")


if __name__ == "__main__":
    main()
