"""Small models, small data and a server with faults, shared by the tests."""

import csv
import hashlib
import json
import math
import random
import shutil
import socket
import threading
import time
import urllib.request
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from prc_emo.data.dialogue import Dialogue, Turn

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
WORDS = {"joy": "wonderful", "anger": "outrageous", "neutral": "ordinary"}
EXPERTS = {"moe_intermediate_size": 32, "num_experts": 4, "num_experts_per_tok": 2}
# Models whose layers would ignore a tree, or break it.
UNSHARED = {
    "mistral": {"sliding_window": 16},
    "qwen3_5_text": {
        "layer_types": ["linear_attention", "full_attention"],
        "linear_num_key_heads": 2,
        "linear_num_value_heads": 2,
        "linear_key_head_dim": 16,
        "linear_value_head_dim": 16,
    },
    "deepseek_v3": {
        "num_key_value_heads": 4,
        "q_lora_rank": 16,
        "kv_lora_rank": 16,
        "qk_nope_head_dim": 16,
        "qk_rope_head_dim": 16,
        "v_head_dim": 16,
    },
    "gemma4_text": {
        "sliding_window": 16,
        "global_head_dim": 32,
        "num_hidden_layers": 4,
        "num_kv_shared_layers": 2,
        "layer_types": ["sliding_attention", "full_attention"] * 2,
        "hidden_size_per_layer_input": 8,
        "vocab_size_per_layer_input": 2000,
    },
}


def tiny_config(kind, vocabulary=97, **changes):
    from transformers import AutoConfig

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
        "pad_token_id": None,
        "bos_token_id": 1,
        "eos_token_id": 2,
    }
    return AutoConfig.for_model(kind, **shape | changes)


def save_tiny_model(folder, kind, vocabulary=97, **changes):
    import torch
    from transformers import AutoModelForCausalLM

    torch.manual_seed(0)
    config = tiny_config(kind, vocabulary, **changes)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return str(folder)


def qwen3_config(hidden, feed_forward, layers, heads, **changes):
    """With the published sizes of a real model, which needs no weights to be judged."""
    from transformers import Qwen3Config

    sizes = {"hidden_size": hidden, "intermediate_size": feed_forward, "num_hidden_layers": layers}
    return Qwen3Config(**sizes, num_attention_heads=heads, num_key_value_heads=8, **changes)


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


def with_wrong_test_labels(rows):
    """Each labelled turn of the test split gets the next label of the set."""
    following = dict(zip(WORDS, [*WORDS][1:] + [*WORDS][:1], strict=True)) | {"": ""}
    return [r | {"label": following[r["label"]]} if r["split"] == "test" else r for r in rows]


def probabilities(predictions):
    return [share for row in predictions for share in row["probabilities"].values()]


def without(rows, *names):
    return [{name: value for name, value in row.items() if name not in names} for row in rows]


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


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return str(probe.getsockname()[1])


def wait_until_healthy(process, port, pause):
    for _ in range(600):
        assert process.poll() is None
        with suppress(OSError):
            urllib.request.urlopen(f"http://127.0.0.1:{port}/health", timeout=5).close()
            return
        time.sleep(pause)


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


def refusal(status, message):
    return status, {"error": {"message": message}}, {}


def good_reply(body):
    """Fills each field with words that show which model and prompt they answer."""
    mark = hashlib.sha256(prompt_of(body).encode()).hexdigest()[:8]
    if form := body.get("response_format", {}).get("json_schema"):
        fields = form["schema"]["properties"]
    else:
        fields = ["profile"] if '"profile"' in prompt_of(body) else ["explicit", "implicit"]
    return completion(json.dumps({name: f"{body['model']} {name} {mark}" for name in fields}))


def labelling(graded=True):
    """For a ChatServer: an LLM that reads `chats`, but leans to joy so far that it wins."""

    def behave(body, seen):
        line = prompt_of(body).rpartition("Line:")[2]
        noise = random.Random(line)
        scores = {x: 2 * (word in line) + noise.random() / 2 for x, word in WORDS.items()}
        scores["joy"] += 3 * graded
        total = math.log(sum(map(math.exp, scores.values())))
        top = [{"token": x, "logprob": score - total, "bytes": None} for x, score in scores.items()]
        best = max(top, key=lambda token: token["logprob"])
        status, reply, headers = completion(json.dumps({"emotion": best["token"]}))
        if graded and body.get("logprobs"):
            opening = {"token": '{"emotion": "', "logprob": 0, "bytes": None}
            tokens = [opening | {"top_logprobs": [opening]}, best | {"top_logprobs": top}]
            reply["choices"][0]["logprobs"] = {"content": tokens}
        return status, reply, headers

    return behave


@contextmanager
def browser_page(**options):
    """A page in Chromium, and the list of faults that it reports."""
    import pytest
    from playwright.sync_api import sync_playwright

    names = ("chromium", "chromium-browser", "google-chrome")
    if not (browser := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        page, faults = playwright.chromium.launch(executable_path=browser).new_page(**options), []
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", faults.append)
        yield page, faults


def cut_off(page):
    """The elements that stick out of the window, or that would have to be scrolled."""
    return page.evaluate("""
    [...document.querySelectorAll('body *:not(svg *, textarea)')].filter(e =>
        e.getBoundingClientRect().right > innerWidth + 1 ||
        (getComputedStyle(e).overflowX != 'visible' && e.scrollWidth > e.clientWidth + 1)
    ).map(e => e.outerHTML.slice(0, 80))""")


def least_contrast(page, selector):
    """WCAG's ratio between the text and the background of the worst of these elements."""
    return page.evaluate(
        """selector => {
        const canvas = new OffscreenCanvas(1, 1).getContext('2d', {willReadFrequently: true});
        const luminance = (...colours) => {
            for (canvas.fillStyle of colours) canvas.fillRect(0, 0, 1, 1);
            const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map(c => c / 255)
                .map(c => c <= .04045 ? c / 12.92 : ((c + .055) / 1.055) ** 2.4);
            return .2126 * r + .7152 * g + .0722 * b + .05;
        };
        const paper = getComputedStyle(document.body).backgroundColor;
        return Math.min(...[...document.querySelectorAll(selector)].map(e => {
            const {color, backgroundColor} = getComputedStyle(e);
            const ratio = luminance(color) / luminance(paper, backgroundColor);
            return Math.max(ratio, 1 / ratio);
        }));
    }""",
        selector,
    )


class ChatServer:
    """Speaks the chat completions protocol. `behave(body, times seen)` may return a fault."""

    def __init__(self, behave=lambda body, seen: None, pages=None):
        self.behave, self.pages = behave, pages or {}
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
                self.respond(*owner.answer(body, self.headers["Authorization"]))

            def do_GET(self):
                self.respond(
                    200 if self.path in owner.pages else 404, owner.pages.get(self.path), {}
                )

            def respond(self, status, reply, headers):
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
