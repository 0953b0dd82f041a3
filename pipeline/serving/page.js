"use strict";
const EXAMPLE = `Maya: Did the landlord ever call you back?
Theo: He did. He's selling the building, and we have to be out by March.
Maya: What? He promised us another two years!
Theo: I know. I honestly don't know where we'll go.
Maya: Wait, my aunt's flat is empty from February. She'd love to have us.
Theo: Seriously? That's the best news I've had all week!`;
const MOST_BYTES = 750_000;  // in base64, that is just under the server's limit
const PACE = 1500;  // milliseconds that a request should take, so that results keep coming
const byId = id => document.getElementById(id);
const percent = share => `${Math.round(100 * share)}%`;
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
let running, openFile, labelled = [];

// Text only ever goes in through append, which makes text nodes.
function element(tag, properties, style, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  Object.assign(made.style, style);
  made.append(...children);
  return made;
}

function report(text, fault = false) {
  byId("status").textContent = text;
  byId("status").classList.toggle("fault", fault);
}

async function call(route, body, signal) {
  const reply = await fetch(route, {
    method: body ? "POST" : "GET", signal, body: body && JSON.stringify(body),
    headers: {"Content-Type": "application/json", Authorization: `Bearer ${byId("key").value.trim()}`},
  }).catch(() => { throw new Error("The server does not answer."); });
  if (reply.status === 401) {
    byId("lock").hidden = false;
    byId("key").focus();
    throw new Error(byId("key").value ? "That is not the server's key." : "This server needs its key.");
  }
  const answer = await reply.json().catch(() => ({}));
  signal.throwIfAborted();
  if (!reply.ok) throw new Error(answer.detail ?? `The server answered ${reply.status}.`);
  return answer;
}

function base64(blob) {
  return new Promise((resolve, reject) => Object.assign(new FileReader(), {
    onload: event => resolve(event.target.result.split(",").at(-1)),
    onerror: () => reject(new Error("That file cannot be read.")),
  }).readAsDataURL(blob));
}

function explanation(why) {
  const examples = why.demonstrations.map(found => `“${found.text}” (${found.label})`);
  const own = Object.values(why.knowledge ?? {}).flatMap(Object.entries).map(([field, text]) => [field, [text]]);
  const parts = [["Expressed", [why.explicit]], ["Underneath", [why.implicit]],
    ["About the speaker", [why.profile]], ...own, ["Labelled examples", examples]].filter(([, texts]) => texts[0]);
  if (!parts.length) return element("p", {className: "note"}, {}, "The model read no notes or examples beside the text.");
  return element("dl", {}, {}, ...parts.flatMap(([title, texts]) =>
    [element("dt", {}, {}, title), ...texts.map(text => element("dd", {dir: "auto"}, {}, text))]));
}

const dot = colour => element("span", {className: "dot"}, {background: colour});

// Shows a dialogue's turns, and gives the function that adds a turn's label to them.
function showDialogue({id, turns}, number, titled, context, colours) {
  const speakers = [...new Set(turns.map(turn => turn.speaker))].filter(name => !context.includes(name));
  const lanes = new Map(speakers.map(name => [name, element("div", {className: "lane"}, {})]));
  const items = turns.map((turn, index) => element("li", {id: `turn-${number}-${index}`}, {},
    element("p", {dir: "auto"}, {}, element("b", {}, {}, turn.speaker), ": ", element("span", {className: "text"}, {}, turn.text))));
  byId("dialogues").append(element("article", {}, {}, titled ? element("h2", {}, {}, `Conversation ${id}`) : "",
    // The list below says the same, so the keyboard and screen readers pass this by.
    element("div", {className: "course", ariaHidden: "true"}, {}, ...[...lanes].flatMap(([name, lane]) => [element("b", {}, {}, name), lane])),
    element("ol", {}, {}, ...items)));
  return row => {
    const item = items[row.turn], shares = Object.entries(row.probabilities), colour = colours.get(row.label);
    const place = {left: `${100 * (row.turn + .06) / turns.length}%`, width: `${88 / turns.length}%`};
    lanes.get(turns[row.turn].speaker).append(element("a", {href: `#${item.id}`, title: `Turn ${row.turn + 1}: ${row.label}`, tabIndex: -1}, place,
      ...shares.map(([label, share]) => element("span", {}, {flex: share, background: colours.get(label)}))));
    const bars = shares.sort((a, b) => b[1] - a[1]).flatMap(([label, share]) => [element("span", {}, {}, label),
      element("i", {}, {width: percent(share), background: colours.get(label)}), element("span", {}, {}, percent(share))]);
    item.style.borderColor = colour;
    item.append(element("details", {}, {},
      element("summary", {}, {}, dot(colour), element("b", {className: "label"}, {}, row.label),
        ` ${percent(row.probabilities[row.label])}`, element("span", {className: "why"}, {}, "Why?")),
      element("div", {className: "shares"}, {}, ...bars), explanation(row.explanation)));
  };
}

function showSpeakers(dialogues, context) {
  const counts = Map.groupBy(dialogues.flatMap(dialogue => dialogue.turns), turn => turn.speaker);
  const names = [...counts].map(([name, turns]) => `${name} (${turns.length}${context.includes(name) ? ", not labelled" : ""})`);
  byId("speakers").textContent = `Speakers found: ${names.slice(0, 20).join(", ")}${names.length > 20 ? ` and ${names.length - 20} more` : ""}.`;
}

async function labelAll(signal) {
  const source = openFile ?? new Blob([byId("chat").value]);
  if (!openFile && !byId("chat").value.trim()) throw new Error("Type or paste a conversation first.");
  if (source.size > MOST_BYTES) throw new Error("The page takes up to 750 kB. For more, use `prc-emo predict`.");
  report("Reading…");
  const colours = new Map(Object.entries((await call("model", null, signal)).colours));
  const {dialogues, context} = await call("read", {name: openFile?.name, content: await base64(source)}, signal);
  showSpeakers(dialogues, context);
  const total = dialogues.flatMap(dialogue => dialogue.turns).filter(turn => !context.includes(turn.speaker)).length;
  if (!total) throw new Error("This model labels none of these speakers.");
  byId("legend").replaceChildren(...[...colours].map(([label, colour]) => element("span", {}, {}, dot(colour), label)));
  byId("dialogues").replaceChildren();
  Object.assign(byId("results"), {hidden: false, className: ""});
  labelled = [];
  let size = 2;
  for (const [number, dialogue] of dialogues.entries()) {
    const show = showDialogue(dialogue, number, dialogues.length > 1, context, colours);
    for (let start = 0; start < dialogue.turns.length;) {
      Object.assign(byId("progress"), {max: total, value: labelled.length});
      report(`${labelled.length} of ${counted(total, "turn")} labelled…`);
      const stop = Math.min(start + size, dialogue.turns.length), began = performance.now();
      const {predictions: [rows]} = await call("predict", {dialogues: [dialogue], explain: true, start, stop}, signal);
      rows.forEach(show);
      labelled.push(...rows);
      size = Math.max(1, Math.min(Math.round((stop - start) * PACE / (performance.now() - began)), 4 * size, 256));
      start = stop;
    }
  }
  report(`${counted(total, "turn")} labelled${openFile ? ` in ${openFile.name}` : ""}.`);
}

function setBusy(busy) {
  byId("cancel").hidden = byId("progress").hidden = !busy;
  byId("download").hidden = busy || !labelled.length;
}

function finish() {
  running?.abort();
  running = null;
  setBusy(false);
}

function markStale() {
  finish();
  byId("results").className = "stale";
}

async function begin() {
  markStale();
  const {signal} = running = new AbortController();
  byId("speakers").textContent = "";
  byId("progress").removeAttribute("value");
  setBusy(true);
  try {
    await labelAll(signal);
  } catch (error) {
    if (!signal.aborted) report(error.message, true);
  }
  if (!signal.aborted) finish();
}

function textChanged() {
  openFile = null;
  sessionStorage.setItem("chat", byId("chat").value);
  byId("example").hidden = byId("chat").value !== "";
  markStale();
  report(byId("results").hidden ? "" : "The text has changed since these results. Press Label to bring them up to date.");
}

function useFile(file) {
  openFile = file;
  begin();
}

// A spreadsheet would run a text that begins like a formula, so that gets an apostrophe first.
function csv(rows) {
  const cell = value => typeof value === "string" ? `"${value.replace(/^[=+\-@\t\r]/, "'$&").replaceAll('"', '""')}"` : value;
  const header = ["dialogue_id", "turn", "speaker", "text", "label", "confidence", ...Object.keys(rows[0].probabilities).map(label => `p_${label}`)];
  const lines = rows.map(row => [row.dialogue_id, row.turn, row.speaker, row.text, row.label, row.probabilities[row.label], ...Object.values(row.probabilities)]);
  return `\ufeff${[header, ...lines].map(line => line.map(cell).join(",")).join("\n")}\n`;
}

byId("form").addEventListener("submit", event => {
  event.preventDefault();
  begin();
});
byId("cancel").addEventListener("click", () => {
  finish();
  report(`Cancelled after ${counted(labelled.length, "turn")}.`);
});
byId("download").addEventListener("click", () => {
  const href = URL.createObjectURL(new Blob([csv(labelled)], {type: "text/csv"}));
  element("a", {href, download: "labelled.csv"}, {}).click();
  URL.revokeObjectURL(href);
});
byId("chat").addEventListener("keydown", event => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) begin();
});
byId("chat").addEventListener("input", textChanged);
byId("example").addEventListener("click", () => {
  byId("chat").value = EXAMPLE;
  textChanged();
  begin();
});
byId("open").addEventListener("click", () => byId("file").click());
byId("file").addEventListener("change", ({target}) => {
  if (target.files.length) useFile(target.files[0]);
  target.value = "";
});
for (const name of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(name, event => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dragging", name === "dragover");
    if (name === "drop") useFile(event.dataTransfer.files[0]);
  });
}
byId("chat").value = sessionStorage.getItem("chat") ?? "";
textChanged();
