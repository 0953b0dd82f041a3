"""Time a trained model through the command, Python and HTTP, start-up included.

python scripts/benchmark_interfaces.py MODEL FILE...
"""

import argparse
import http.client
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import mean, median

from prc_emo.data.settings import SourceSettings
from prc_emo.data.source import read_dialogues

COMMAND = [sys.executable, "-m", "prc_emo"]
CLIENTS, REQUESTS, SHORT = 32, 192, 2

Chat = list[tuple[str, str]]


def chats_in(file: str) -> list[Chat]:
    dialogues = read_dialogues(SourceSettings(path=file))
    return [[(turn.speaker, turn.text) for turn in dialogue.turns] for dialogue in dialogues]


def command(model: str, file: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        output, start = Path(folder, "out.jsonl"), time.perf_counter()
        process = subprocess.Popen(
            [*COMMAND, "predict", model, file, "-o", str(output)], stderr=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        assert status == 0
        with output.open("rb") as lines:
            count = sum(1 for _ in lines)
    peak = usage.ru_maxrss / 2**20
    print(f"predict {file}: {count:,} utterances, {seconds:.1f} s, {peak:.2f} GiB", flush=True)


def python(model: str, chats: list[Chat]) -> None:
    start = time.perf_counter()
    from prc_emo import EmotionRecognizer

    recognizer = EmotionRecognizer.from_pretrained(model)
    loaded = time.perf_counter()
    count = sum(map(len, recognizer.predict(chats)))
    seconds = time.perf_counter() - loaded
    print(f"Python: {loaded - start:.1f} s to load, then {count:,} utterances in {seconds:.1f} s")
    turns = [turn for chat in chats for turn in chat][:32] * 17  # the same turns early and late
    conversation, laps, live = recognizer.conversation(), [], []
    for turn in turns:
        start = time.perf_counter()
        live.append(conversation.add(*turn))
        laps.append(1000 * (time.perf_counter() - start))
    for first in (32, 480):
        some = laps[first : first + 64]
        print(f"live from turn {first}: median {median(some):.0f} ms, mean {mean(some):.0f} ms")
    pairs = zip(live, recognizer.predict([turns])[0], strict=True)
    print(f"live against batch: {gap([(a.probabilities, b.probabilities) for a, b in pairs])}")


def gap(pairs: list[tuple[dict[str, float], dict[str, float]]]) -> str:
    largest = max(abs(a[label] - b[label]) for a, b in pairs for label in a)
    return f"probabilities differ by {largest:.1e} at most"


def served(model: str, chats: list[Chat]) -> None:
    start = time.perf_counter()
    arguments = [*COMMAND, "serve", model, "--port", "0"]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as server:
        assert server.stderr
        port = next(int(m[1]) for line in server.stderr if (m := re.search(r"1:(\d+) ", line)))
        print(f"serve: ready in {time.perf_counter() - start:.1f} s")

        def ask(chat: Chat) -> dict[str, float]:
            connection = http.client.HTTPConnection("127.0.0.1", port)
            body = json.dumps({"dialogues": [chat[:SHORT]]})
            connection.request("POST", "/predict", body, {"Content-Type": "application/json"})
            return dict(json.load(connection.getresponse())["predictions"][0][-1]["probabilities"])

        try:
            answers, some = [], chats[:REQUESTS]
            for clients in (1, CLIENTS):
                start = time.perf_counter()
                with ThreadPoolExecutor(clients) as pool:
                    answers.append(list(pool.map(ask, some)))
                rate = len(some) / (time.perf_counter() - start)
                print(f"serve, {clients} at a time: {rate:.1f} requests of {SHORT} turns a second")
            print(f"together against serial: {gap(list(zip(*answers, strict=True)))}")
        finally:
            server.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("files", nargs="+", help="all go to the command, the first to the others")
    options = parser.parse_args()
    for file in options.files:
        command(options.model, file)
    served(options.model, chats_in(options.files[0]))
    python(options.model, chats_in(options.files[0]))


if __name__ == "__main__":
    main()
