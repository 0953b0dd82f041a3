"""Time knowledge generation and retrieval beside the way that PRC-Emo's scripts go about them.

python scripts/benchmark_knowledge.py --data MELD_FOLDER
"""

import argparse
import json
import os
import random
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from statistics import median

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from prc_emo.core.hardware import this_machine
from prc_emo.data.dialogue import Dialogue, Passage
from prc_emo.data.settings import DataSettings
from prc_emo.data.stage import read_splits
from prc_emo.knowledge.ask import distinct
from prc_emo.knowledge.backends.interface import CUT_OFF, Job
from prc_emo.knowledge.backends.transformers import TransformersBackend
from prc_emo.knowledge.questions import Questioner
from prc_emo.knowledge.settings import KnowledgeSettings
from prc_emo.retrieval.search import queries_of
from prc_emo.retrieval.settings import RetrievalSettings
from prc_emo.retrieval.sources import OWN, Source
from prc_emo.retrieval.stage import build_bank
from prc_emo.retrieval.vectors import Encoder

THEIR_BATCH = 32
Splits = dict[str, list[Dialogue]]


def race(theirs: Callable[[], None], ours: Callable[[], None], items: int, repeats: int) -> dict:
    """The two take turns, so that a machine whose speed drifts treats them alike."""
    seconds = defaultdict(list)
    for _ in range(repeats):
        for name, work in (("theirs", theirs), ("ours", ours)):
            start = time.perf_counter()
            work()
            seconds[name].append(time.perf_counter() - start)
    rates = {name: items / median(times) for name, times in seconds.items()}
    return {
        "items": items,
        **{f"{name}_per_second": round(rate, 2) for name, rate in rates.items()},
        "ratio": round(rates["ours"] / rates["theirs"], 2),
    }


def knowledge(splits: Splits, options: argparse.Namespace) -> dict:
    """Both sides answer the same interpretation requests with the same number of tokens."""
    length, machine = options.reply_tokens, this_machine()
    settings = KnowledgeSettings(model=options.model, max_tokens=length)
    backend, questioner = TransformersBackend(settings), Questioner(settings, None)
    # Grouped over the whole dataset, as their script does, most of their batches are full.
    by_length = defaultdict(list)
    for dialogue in (d for dialogues in splits.values() for d in dialogues):
        for question in questioner.questions(Passage(dialogue, dialogue.targets)):
            if isinstance(question.subject, int):
                by_length[len(backend.encoder.encode(question.request))].append(question.request)
    batches = [
        g[i : i + THEIR_BATCH] for g in by_length.values() for i in range(0, len(g), THEIR_BATCH)
    ]
    batches = random.Random(0).sample(batches, options.batches)

    stock = AutoModelForCausalLM.from_pretrained(options.model, dtype=machine.dtype).to(
        machine.device
    )
    padding = AutoTokenizer.from_pretrained(options.model).eos_token_id

    def theirs(batches: list = batches) -> None:
        for batch in batches:
            inputs = torch.tensor([backend.encoder.encode(r) for r in batch], device=machine.device)
            stock.generate(
                inputs,
                attention_mask=torch.ones_like(inputs),
                min_new_tokens=length,
                max_new_tokens=length,
                do_sample=True,
                temperature=settings.temperature,
                top_p=settings.top_p,
                repetition_penalty=settings.repetition_penalty,
                pad_token_id=padding,
            )

    def ours(batches: list = batches) -> None:
        requests = [request for batch in batches for request in batch]
        # A schema that no reply can finish holds every row to the full length.
        schema = json.loads(requests[0].schema)
        schema["properties"]["explicit"]["minLength"] = 100 * length
        keys = distinct(requests, settings)
        order = {request: place for place, request in enumerate(keys)}
        waiting = [
            Job(keys[request], replace(request, schema=json.dumps(schema)), 0)
            for request in sorted(requests, key=order.get)
        ]
        in_flight = 0
        while waiting or in_flight:
            room = backend.capacity - in_flight
            jobs, waiting = waiting[:room], waiting[room:]
            replies = backend.exchange(jobs)
            assert all(reply.failure == CUT_OFF for reply in replies)
            in_flight += len(jobs) - len(replies)

    for warm_up in (theirs, ours):
        warm_up([batches[0][:1]])
    return race(theirs, ours, sum(map(len, batches)), options.repeats) | {"reply_tokens": length}


def retrieval(splits: Splits, options: argparse.Namespace) -> dict:
    """A bank of the training utterances, then three demonstrations for those of every split."""
    splits = {split: dialogues[:: options.every] for split, dialogues in splits.items()}
    encoder = Encoder(RetrievalSettings())
    encoder.model.encode(["warm up"])

    def vector(text: str) -> np.ndarray:
        return encoder.model.encode(text, normalize_embeddings=True, show_progress_bar=False)

    def theirs() -> None:
        bank = np.stack([vector(query.text) for query in queries_of(splits["train"])])
        for dialogues in splits.values():
            for query in queries_of(dialogues):
                np.argpartition(bank @ vector(query.text), -4)

    def ours() -> None:
        with tempfile.TemporaryDirectory() as empty_cache:
            os.environ["PRC_EMO_CACHE"] = empty_cache
            bank = build_bank([Source(OWN, None)], splits["train"], [], None, encoder)
            for queries in map(queries_of, splits.values()):
                list(bank.search(queries, encoder.vectors([query.text for query in queries]), 3))

    return race(theirs, ours, sum(len(queries_of(d)) for d in splits.values()), options.repeats)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--dataset", default="meld")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--reply-tokens", type=int, default=100)
    parser.add_argument("--batches", type=int, default=6, help="how many of their batches to time")
    parser.add_argument("--every", type=int, default=15, help="retrieval takes every nth dialogue")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", choices=["knowledge", "retrieval"])
    options = parser.parse_args()
    splits, _ = read_splits(DataSettings(path=options.data, dataset=options.dataset))
    for part in (knowledge, retrieval):
        if options.only in (None, part.__name__):
            print(json.dumps({part.__name__: part(splits, options)}), flush=True)


if __name__ == "__main__":
    main()
