"""Small models, small data and a server with faults, shared by the tests."""

import csv
import hashlib
import json
import random
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from prc_emo.data.dialogue import Dialogue, Turn

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
WORDS = {"joy": "wonderful", "anger": "outrageous", "neutral": "ordinary"}
# Models whose layers would ignore a tree.
UNSHARED = {
    "mistral": {"sliding_window": 16},
    "qwen3_5_text": {
        "layer_types": ["linear_attention", "full_attention"],
        "linear_num_key_heads": 2,
        "linear_num_value_heads": 2,
        "linear_key_head_dim": 16,
        "linear_value_head_dim": 16,
    },
}


def save_tiny_model(folder, kind, vocabulary=97, **changes):
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    shape = {
        "vocab_size": vocabulary,
        "hidden_size": 64,
        "intermediate_size": 128,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 16,
        "initializer_range": 0.1,
        "tie_word_embeddings": True,
        "bos_token_id": 1,
        "eos_token_id": 2,
    }
    torch.manual_seed(0)
    config = AutoConfig.for_model(kind, **shape | changes)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return str(folder)


def dialogue(*turns, name="d"):
    """Each turn is "speaker|text|label", and the label may be empty."""
    parts = (turn.split("|") for turn in turns)
    return Dialogue(name, tuple(Turn(who, text, label or None) for who, text, label in parts))


def chats(sizes=(("train", 16), ("dev", 4), ("test", 4))):
    """Rows in which the last word gives the label away."""
    generator = random.Random(0)
    return [
        {
            "split": split,
            "dialogue_id": f"{split}{number}",
            "speaker": ("Ann", "Bob")[turn % 2],
            "text": f"Item {generator.randrange(10**4)} is {WORDS[label]}",
            "label": label,
        }
        for split, count in sizes
        for number in range(count)
        for turn, label in enumerate(generator.choices(list(WORDS), k=generator.randint(2, 5)))
    ]


def write_csv(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def read_csv(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def json_lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def assert_same_predictions(found, expected, tolerance=None):
    """Rows or objects. Kernels that do not add in order, such as AMX's, leave bfloat16 noise."""
    import pytest
    import torch

    if tolerance is None:
        noisy = torch.cuda.is_available() or torch.cpu.get_capabilities().get("amx_bf16")
        tolerance = 0.03 if noisy else 1e-4
    assert len(found) == len(expected) > 0
    for ours, theirs in zip(map(dict, found), map(dict, expected), strict=True):
        assert (ours["turn"], ours["speaker"]) == (theirs["turn"], theirs["speaker"])
        assert ours["probabilities"] == pytest.approx(theirs["probabilities"], abs=tolerance)


def stages_run(outcome):
    return [line.split(":")[0] for line in outcome.err.splitlines() if line.endswith(": running")]


@contextmanager
def serving(handler):
    class Server(ThreadingHTTPServer):
        request_queue_size = 128

        def handle_error(self, *_):
            """Clients that are killed or time out are part of the tests."""

    server = Server(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()
        server.server_close()


def completion(content, finish_reason="stop"):
    message = {"role": "assistant", "content": content}
    return 200, {"choices": [{"index": 0, "message": message, "finish_reason": finish_reason}]}, {}


def prompt_of(body):
    return body["messages"][0]["content"]


def good_reply(body):
    """Fills each field with words that show which model and prompt they answer."""
    mark = hashlib.sha256(prompt_of(body).encode()).hexdigest()[:8]
    fields = body["response_format"]["json_schema"]["schema"]["properties"]
    return completion(json.dumps({name: f"{body['model']} {name} {mark}" for name in fields}))


class ChatServer:
    """Speaks the chat completions protocol. `behave(body, times seen)` may return a fault."""

    def __init__(self, behave=lambda body, seen: None):
        self.behave = behave
        self.bodies, self.keys = [], set()
        self.open = self.most_open = 0
        self.lock = threading.Lock()

    @property
    def prompts(self):
        return [prompt_of(body) for body in self.bodies]

    def answer(self, body, key):
        with self.lock:
            seen = self.prompts.count(prompt_of(body))
            self.bodies.append(body)
            self.keys.add(key)
            self.open += 1
            self.most_open = max(self.most_open, self.open)
        try:
            return self.behave(body, seen) or good_reply(body)
        finally:
            with self.lock:
                self.open -= 1

    @contextmanager
    def running(self):
        owner = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                status, reply, headers = owner.answer(body, self.headers["Authorization"])
                data = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
                self.send_response(status)
                for name, value in {"Content-Type": "application/json", **headers}.items():
                    self.send_header(name, value)
                self.send_header("Content-Length", str(len(data)))
                self.end_headers()
                self.wfile.write(data)

            def log_message(self, *_):
                pass

        with serving(Handler) as address:
            yield [
                "knowledge.enabled=true",
                "knowledge.model=llm",
                f"knowledge.base_url={address}/v1",
            ]
