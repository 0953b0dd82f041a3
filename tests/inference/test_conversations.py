import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from prc_emo.inference.conversations import write_page
from support import browser_page, chats, cut_off, dialogue, least_contrast, without, write_csv

ROWS = without(chats((("c", 12),)), "label", "split")


def test_conversation_rows_equal_a_pandas_computation(command, plain_run):
    numbered = pd.DataFrame(ROWS).assign(turn=lambda f: f.groupby("dialogue_id").cumcount())
    numbered.sample(frac=1, random_state=0).to_csv("in.csv", index=False)
    command("predict", plain_run, "in.csv", "-o", "turns.csv", "--by-conversation", "by.jsonl")
    turns, labels = pd.read_csv("turns.csv").sort_values("turn"), ["anger", "joy", "neutral"]
    shares, keys = [f"p_{label}" for label in labels], ["dialogue_id", "speaker"]
    turns["change"] = turns.groupby(keys)[shares].diff().abs().sum(axis=1, min_count=1) / 2
    turns["weight"] = turns.groupby(keys).cumcount() + 1
    groups = turns.assign(bad=turns.weight * turns.p_anger).groupby(keys)
    expected = groups.label.agg(turns="size", first_label="first", last_label="last").assign(
        negative=groups.bad.sum() / (groups.weight.sum() + 1),
        change_turn=turns.dropna(subset="change").sort_values("change").groupby(keys).turn.last(),
        change=groups.change.max(),
        **{f"share_{x}": groups.label.agg(lambda given, x=x: (given == x).mean()) for x in labels},
        **{f"peak_{label}": groups[f"p_{label}"].max() for label in labels},
    )
    found = pd.read_json("by.jsonl", lines=True).set_index(keys).sort_index()
    pd.testing.assert_frame_equal(found, expected, atol=1e-5, check_dtype=False)
    same = ["-o", "turns.csv", "--by-conversation", "./turns.csv"]
    assert "both outputs" in command("predict", plain_run, "in.csv", *same, code=2).err


@pytest.mark.parametrize(("width", "theme"), [(1280, "light"), (375, "dark")])
def test_the_page_has_the_worst_first_and_keeps_markup_as_text(command, plain_run, width, theme):
    markup = "</ol><script>document.title='x'</script>{{ 7*7 }}" + "w" * 90
    rows = [*ROWS, {"dialogue_id": "<i>id", "speaker": "<b>Cy</b>", "text": markup}]
    arguments = ["predict", plain_run, write_csv(Path("in.csv"), rows), "-o", "out.html"]
    assert 'Did you mean "anger"' in command(*arguments, "--negative", "angr", code=2).err
    command(*arguments, "--by-conversation", "by.csv")
    worst = pd.read_csv("by.csv").groupby("dialogue_id").negative.max().sort_values(ascending=False)
    with browser_page(viewport={"width": width, "height": 800}, color_scheme=theme) as (
        page,
        faults,
    ):
        page.goto(Path("out.html").absolute().as_uri())
        assert page.locator(".id").all_text_contents() == list(worst.index)
        page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
        assert page.locator("li").count() == len(rows)
        assert page.locator("li", has_text=f"<b>Cy</b>: {markup}").count() == 1
        assert not cut_off(page) and least_contrast(page, "li, small, .note") >= 4.5
    assert not faults


def test_a_page_of_2000_conversations_is_whole(tmp_path):
    chance, talk = random.Random(0), dialogue(*["Ann|Some words of a turn.|"] * 20)

    def predictions():
        for turn, share in enumerate(np.full(20, chance.random()).tolist()):
            shares = {"anger": share, "joy": 1 - share}
            yield {"turn": turn, "speaker": "Ann", "label": "joy", "probabilities": shares}

    found = ((talk, list(predictions())) for _ in range(2000))
    write_page(tmp_path / "out.html", "chats.csv", found, ("anger", "joy"), ["anger"])
    with browser_page() as (page, _):
        page.goto((tmp_path / "out.html").as_uri())
        page.locator("summary").last.click()
        assert page.locator("li").count() == 40_000 and page.locator("li").last.is_visible()
