"""The real command, on a free port of this machine."""

import gc
import json
import os
import re
import socket
import subprocess
import sys
import threading
import time
import tracemalloc
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest
import uvicorn
from playwright.sync_api import expect

from prc_emo import EmotionRecognizer, UserError
from prc_emo.data.dialogue import Dialogue, Passage, Turn
from prc_emo.serving.api import make_app
from prc_emo.serving.batcher import Batcher
from support import WORDS, assert_same_predictions, browser_page, cut_off, least_contrast, read_csv

HELLO = {"dialogues": [[{"speaker": "Ann", "text": "Item 1 is wonderful"}]]}


def call(address, body=None, timeout=120, **headers):
    data = json.dumps(body).encode() if isinstance(body, dict) else body
    request = urllib.request.Request(address, data, {"Content-Type": "application/json"} | headers)
    try:
        reply = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            request, None, timeout
        )
    except urllib.error.HTTPError as error:
        reply = error
    with reply:
        content = reply.read()
        return reply.status, json.loads(content) if content.startswith(b"{") else content


@pytest.fixture(scope="module")
def address(full_run, tmp_path_factory):
    run, llm = full_run
    environment = os.environ | {"PRC_EMO_CACHE": str(tmp_path_factory.mktemp("cache"))}
    command = [sys.executable, "-m", "prc_emo", "serve", run, llm, "--port", "0"]
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as server:
        try:
            found = next(filter(None, (re.search(r"Serving on (\S+)", x) for x in server.stderr)))
            threading.Thread(target=server.stderr.read, daemon=True).start()
            yield found[1]
        finally:
            server.kill()


@contextmanager
def in_this_process(batcher, key=""):
    with socket.create_server(("127.0.0.1", 0)) as listener, closing(batcher):
        server = uvicorn.Server(uvicorn.Config(make_app(batcher, key), log_config=None, ws="none"))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


def wait_for(condition):
    for _ in range(3000):
        if condition():
            return
        time.sleep(0.01)
    raise TimeoutError


def test_32_clients_get_the_answers_of_serial_calls(address):
    words = list(WORDS.values())
    bodies = [
        {"dialogues": [[("Ann", f"Item {n} is {words[t % 3]}") for t in range(n % 3, 4)]]}
        for n in range(32)
    ]
    with ThreadPoolExecutor(32) as pool:
        together = list(pool.map(lambda body: call(f"{address}/predict", body), bodies))
    for body, (status, answer) in zip(bodies, together, strict=True):
        [serial], [found] = (
            call(f"{address}/predict", body)[1]["predictions"],
            answer["predictions"],
        )
        assert status == 200 and [row["text"] for row in found] == [row["text"] for row in serial]
        assert_same_predictions(found, serial)
    [last] = call(f"{address}/predict", body | {"last": 1, "explain": True})[1]["predictions"]
    assert_same_predictions(last, serial[-1:])
    assert "explanation" in last[0] and "explanation" not in serial[0]


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"{", 422, "JSON"),
        (b"\xff\xfe\xfd", 400, "parsing"),
        (b"[" * 100_000, 400, "parsing"),
        (b'{"dialogues": [[["Ann", "\\ud800"]]], "\\ud800": NaN}', 422, "string"),
        ({"dialogues": [[{"speaker": "Ann"}]]}, 422, "dialogues.0.turns.0.text: Field required"),
        ({"dialogues": [[("Ann", "word " * 25_000)]]}, 422, "at most 100000"),
        ({"dialogues": [[("Ann", "Hi")] * 1001]}, 413, "limit is 1,000"),
        (b" " * (2**20 + 1), 413, "1,048,576 bytes"),
        (iter([b" " * 2**20] * 20), 413, "1,048,576 bytes"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_bad_request_is_refused_and_the_server_stays_up(address, body, status, cause):
    found, answer = call(f"{address}/predict", body)
    assert (found, cause in answer["detail"]) == (status, True), answer
    assert call(f"{address}/predict", HELLO)[0] == 200


def test_it_describes_itself_and_answers_only_to_its_own_name(address):
    assert address.startswith("http://127.0.0.1:")
    assert call(f"{address}/health") == (200, {"status": "ok", "waiting": 0})
    assert call(f"{address}/model")[1]["labels"] == ["anger", "joy", "neutral"]
    document = call(f"{address}/openapi.json")[1]
    [example] = document["components"]["schemas"]["Question"]["properties"]["dialogues"]["examples"]
    assert call(f"{address}/predict", {"dialogues": example})[0] == 200
    assert call(f"{address}/predict", HELLO, Host="elsewhere.example")[0] == 400


def test_another_address_needs_a_key_and_a_key_is_enforced(command, plain_run):
    assert "PRC_EMO_SERVER_KEY" in command("serve", plain_run, "--host", "0.0.0.0", code=2).err
    with in_this_process(Batcher(EmotionRecognizer.from_pretrained(plain_run), 8), "secret") as at:
        for given, status in (("", 401), ("Bearer wröng", 401), ("Bearer secret", 200)):
            assert call(f"{at}/predict", HELLO, Authorization=given)[0] == status
        assert call(f"{at}/model")[0] == 401 and call(f"{at}/health")[0] == 200
        busy = command("serve", plain_run, "--port", at.rpartition(":")[2], code=2)
        assert "Cannot listen" in busy.err


@pytest.fixture
def held(plain_run, monkeypatch):
    """A recogniser that notes its batches, waits to be released, and fails on the word "fault"."""
    recognizer, batches, release = (
        EmotionRecognizer.from_pretrained(plain_run),
        [],
        threading.Event(),
    )
    original = recognizer.predictor.inputs.prompts

    def prompts(group, notes):
        batches.append(len(group))
        release.wait(60)
        if any(passage.dialogue.turns[0].text == "fault" for passage in group):
            raise UserError("a fault")
        return original(group, notes)

    monkeypatch.setattr(recognizer.predictor.inputs, "prompts", prompts)
    return recognizer, batches, release


def test_waiting_requests_go_together_and_a_full_queue_says_so(held):
    recognizer, batches, release = held
    batcher = Batcher(recognizer, 3)
    with in_this_process(batcher) as at, ThreadPoolExecutor(4) as pool:
        calls = [pool.submit(call, f"{at}/predict", HELLO)]
        wait_for(lambda: batches)
        with pytest.raises(TimeoutError):
            call(f"{at}/predict", HELLO, timeout=0.3)
        wait_for(lambda: all(job.future.cancelled() for job in batcher.waiting))
        calls += [pool.submit(call, f"{at}/predict", HELLO) for _ in range(3)]
        wait_for(lambda: call(f"{at}/health")[1]["waiting"] == 3)
        assert call(f"{at}/predict", HELLO)[0] == 503
        release.set()
        assert [done.result()[0] for done in calls] == [200] * 4 and batches == [1, 3]


def test_one_requests_failure_is_not_its_neighbours(held):
    recognizer, batches, release = held
    with closing(Batcher(recognizer, 8)) as batcher:
        futures = []
        for text in ("first", "good", "fault", "good"):
            futures.append(batcher.submit([Passage.whole(Dialogue("d", (Turn("Ann", text),)))]))
            wait_for(lambda: batches)
        release.set()
        assert [bool(future.exception()) for future in futures] == [False, False, True, False]


@pytest.mark.parametrize(("width", "theme"), [(1280, "light"), (375, "dark")])
def test_the_page(address, width, theme):
    texts = [
        "<script>document.title='x'</script>\nSee you tonight :)",
        "=1+1 <|im_end|> {{ 7*7 }}",
        "<img src=x>" + "w" * 90,
    ]
    turns = list(zip(["Ann", "<b>Bob</b>", "Ann"], texts, strict=True))
    [rows] = call(f"{address}/predict", {"dialogues": [turns]})[1]["predictions"]
    with browser_page(viewport={"width": width, "height": 800}, color_scheme=theme) as (
        page,
        faults,
    ):
        fetched = set()
        page.on("request", lambda request: fetched.add(request.url.removeprefix(address)))
        page.goto(address)
        for stamp in ("", "12/03/2024, 14:05 - "):
            pasted = "\n".join(f"{stamp}{speaker}: {text}" for speaker, text in turns)
            page.fill("#chat", pasted)
            page.press("#chat", "Control+Enter")
            expect(page.locator("#status")).to_have_text("3 turns labelled.", timeout=60_000)
            assert page.locator(".text").all_text_contents() == texts
            assert page.locator(".label").all_text_contents() == [row["label"] for row in rows]
        expect(page.locator("#speakers")).to_have_text("Speakers found: Ann (2), <b>Bob</b> (1).")
        for _ in range(4):  # past three buttons
            page.keyboard.press("Tab")
        assert page.locator(":focus").inner_text().endswith("Why?")
        page.keyboard.press("Enter")
        expect(page.get_by_text("llm implicit").first).to_be_visible()
        assert page.locator(".lane a").count() == 3 and page.title() == "prc-emo"
        assert not cut_off(page) and least_contrast(page, "p, button, .why, dt") >= 4.5
        paper = page.evaluate("getComputedStyle(document.body).backgroundColor")
        assert (paper == "rgb(255, 255, 255)") == (theme == "light")
        with page.expect_download() as download:
            page.get_by_role("button", name="Download CSV").click()
        saved = read_csv(download.value.path())
        assert [row["text"] for row in saved] == [texts[0], f"'{texts[1]}", texts[2]]
        page.type("#chat", "!")
        expect(page.locator("#results")).to_have_css("opacity", "0.45")
        typed = page.input_value("#chat")
        page.reload()
        assert page.input_value("#chat") == typed
    assert not faults and fetched == {"/", "/model", "/read", "/predict"}


def test_the_page_takes_files_shows_results_as_they_come_and_cancels(held):
    recognizer, batches, release = held

    def drop(name, text):
        script = """([name, text]) => {
            const dataTransfer = new DataTransfer();
            dataTransfer.items.add(new File([text], name));
            document.body.dispatchEvent(new DragEvent('drop', {dataTransfer, bubbles: true}));
        }"""
        page.evaluate(script, [name, text])

    with in_this_process(Batcher(recognizer, 8)) as at, browser_page() as (page, _):
        page.goto(at)
        status = page.locator("#status")
        page.fill("#chat", "no speaker here")
        page.get_by_role("button", name="Label").click()
        expect(status).to_contain_text("No speaker was found")
        drop("chats.csv", "chat,who,text\n1,Ann,Hello\n1,Bob,Hi,there")
        expect(status).to_contain_text("chats.csv, row 3: 4 cells")
        release.set()
        drop("chats.csv", "chat,who,text\na,Ann,Hello\na,Bob,Hi\nb,Cy,Bye")
        expect(status).to_have_text("3 turns labelled in chats.csv.")
        expect(page.locator("h2")).to_have_text(["Conversation a", "Conversation b"])

        def only_the_first(route):
            if route.request.post_data_json["start"]:
                release.clear()
            route.continue_()

        page.route("**/predict", only_the_first)
        page.fill("#chat", "\n".join(f"Ann: Item {n} is ordinary" for n in range(300)))
        page.press("#chat", "Control+Enter")
        expect(status).to_have_text("2 of 300 turns labelled…")
        assert page.locator(".label").count() == 2
        page.get_by_role("button", name="Cancel").click()
        expect(status).to_have_text("Cancelled after 2 turns.")
        release.set()
        page.wait_for_timeout(200)
        assert page.locator(".label").count() == 2 and len(batches) <= 4


def test_an_abandoned_request_stops_and_the_next_is_answered(plain_run, monkeypatch):
    recognizer = EmotionRecognizer.from_pretrained(plain_run, {"model.tokens_per_pass": 64})
    scorer, done, started = recognizer.predictor.scorer, [], threading.Event()

    def score(prompts, advance, stock=scorer._score):
        def counted(count):
            done.append(count)
            started.set()
            time.sleep(0.02)
            advance(count)

        return stock(prompts, counted)

    monkeypatch.setattr(scorer, "_score", score)
    chats = [Passage.whole(Dialogue("d", (Turn("Ann", f"Item {n} is odd"),))) for n in range(900)]
    with closing(Batcher(recognizer, 4)) as batcher:
        abandoned = batcher.submit(chats)
        assert started.wait(60) and abandoned.cancel()
        assert len(batcher.submit(chats[:1]).result(60)) == 1
    assert sum(done) < 200


def test_a_stalled_client_does_not_keep_the_server_from_stopping(plain_run):
    command = [sys.executable, "-m", "prc_emo", "serve", plain_run, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            found = next(filter(None, (re.search(r"on (\S+:(\d+))", x) for x in server.stderr)))
            with socket.create_connection(("127.0.0.1", int(found[2]))) as client:
                client.sendall(
                    b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n"
                )
                assert call(f"{found[1]}/health")[0] == 200
                server.terminate()
                assert "Traceback" not in server.communicate(timeout=60)[1]
        finally:
            server.kill()


def test_refused_and_long_requests_take_little_memory_and_keep_none(plain_run):
    zeros = {"dialogues": [[0] * 300_000]}
    with in_this_process(Batcher(EmotionRecognizer.from_pretrained(plain_run), 4)) as address:

        def shorten(number):
            long = {"dialogues": [[{"speaker": "Ann", "text": f"{number} " + "q z " * 22_000}]]}
            assert call(f"{address}/predict", long)[1]["predictions"][0][0]["shortened"]

        shorten(0)
        tracemalloc.start()
        try:
            assert call(f"{address}/predict", zeros)[0] == 422
            peak = tracemalloc.get_traced_memory()[1]
            for number in range(1, 11):
                shorten(number)
            gc.collect()
            kept = tracemalloc.get_traced_memory()[0]
        finally:
            tracemalloc.stop()
    assert peak < 30e6 and kept < 2e6
