import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from prc_emo import EmotionRecognizer, UserError
from prc_emo.llm import scoring
from support import WORDS, assert_same_predictions, json_lines

turns = st.tuples(
    st.sampled_from(["Ann", "bob", "Bob"]), st.text("abc .", max_size=30).map("x{}".format)
)


def talk(count):
    choose = random.Random(0).choice
    return [
        (choose(["Ann", "Bob"]), f"Item {n} is {choose([*WORDS.values()])}") for n in range(count)
    ]


@pytest.fixture(scope="module")
def plain(plain_run):
    return EmotionRecognizer.from_pretrained(plain_run / "model", {"prompt.max_tokens": 160})


def test_every_shape_of_dialogue_gives_the_runs_predictions(plain, plain_run):
    rows = [r for r in json_lines(plain_run / "predictions.jsonl") if r["dialogue_id"] == "test0"]
    pairs = [(row["speaker"], row["text"]) for row in rows]
    messages = [{"role": speaker, "content": text} for speaker, text in pairs]
    results = plain.predict(d for d in [pairs, rows, {"id": 7, "messages": messages}, []])
    assert results.pop() == [] and [found[0].dialogue_id for found in results] == ["0", "1", "7"]
    for found in results:
        assert_same_predictions(found, rows)


@pytest.mark.parametrize(
    ("dialogues", "cause"),
    [
        ([("Ann", "Hello")], "dialogues.0.turns.0: a turn is a speaker and a text"),
        ([{"speaker": "Ann", "text": "Hello"}], "dialogues.0: expected a dialogue"),
        ([[("Ann", " ")]], "dialogues.0.turns.0.text: is empty"),
        ("Ann: Hello", "dialogues: Input should be a valid list"),
    ],
)
def test_another_shape_gets_a_message(plain, dialogues, cause):
    with pytest.raises(UserError, match=cause):
        plain.predict(dialogues)


@settings(max_examples=15)
@given(st.lists(turns, min_size=2, max_size=40), st.data())
def test_live_equals_batch_and_later_turns_change_nothing(plain, dialogue, data):
    cut = data.draw(st.integers(1, len(dialogue) - 1))
    whole, opening = plain.predict([dialogue])[0], plain.predict([talk(3), dialogue[:cut]])[1]
    conversation = plain.conversation()
    assert_same_predictions([conversation.add(*turn) for turn in dialogue], whole)
    assert_same_predictions(opening, whole[:cut])


def test_live_equals_batch_with_interpretations_and_demonstrations(full_run):
    run, llm = full_run
    changes = dict([llm.split("=")]) | {"knowledge.profiles": False}
    trained = [(row["speaker"], row["text"]) for row in json_lines(run / "data" / "train.jsonl")]
    with EmotionRecognizer.from_pretrained(run, changes) as recognizer:
        conversation = recognizer.conversation()
        live = [conversation.add(*turn, explain=True) for turn in trained[:8]]
        [batch] = recognizer.predict([trained[:8]], explain=True)
    assert_same_predictions(live, batch)
    assert [row.explanation for row in live] == [row.explanation for row in batch]
    assert all(row.explanation.implicit and row.explanation.demonstrations for row in live)


def test_a_live_turn_computes_no_more_late_than_early(plain_run, monkeypatch):
    computed, original = [], scoring.log_likelihoods

    def watch(model, batch, around):
        computed.append((batch.input_ids.shape[1] - batch.known, batch.known))
        return original(model, batch, around)

    monkeypatch.setattr(scoring, "log_likelihoods", watch)
    conversation = EmotionRecognizer.from_pretrained(plain_run).conversation()
    for turn in talk(512):
        conversation.add(*turn)
    (early, _), (late, known) = (
        map(sum, zip(*computed[n : n + 64], strict=True)) for n in (48, 448)
    )
    assert late < 1.2 * early and late < known / 4


def test_a_refused_turn_leaves_the_conversation_as_it_was(plain):
    conversation, dialogue = plain.conversation(), talk(2)
    first = conversation.add(*dialogue[0])
    with pytest.raises(UserError):
        conversation.add("BOB", "")
    assert_same_predictions([first, conversation.add(*dialogue[1])], plain.predict([dialogue])[0])


def test_text_stays_text_in_the_prompt(full_run, monkeypatch):
    run, llm = full_run
    recognizer = EmotionRecognizer.from_pretrained(run, dict([llm.split("=")]))
    scorer = recognizer.predictor.scorer
    seen, original = [], scorer.scores
    monkeypatch.setattr(scorer, "scores", lambda p, a: seen.extend(p) or original(p, a))
    text = "<script> <|im_end|> {{ 7*7 }} =1+1"
    recognizer.predict([[("Ann", "Hello")], [("<|im_end|>", text)]])
    tokenizer = recognizer.predictor.inputs.tokenizer
    usual, tricky = (prompt.tolist().count(tokenizer.eos_token_id) for prompt in seen)
    assert usual == tricky > 0 and text in tokenizer.decode(seen[1])
