// The labelling itself: what is shown, what the keys do, and the saved file.
const part = (id) => document.getElementById(id);
const { digest, kinds, yes, rows } = JSON.parse(part("sheet").textContent);
const store = new Store(digest);
const number = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const under = (who) => (who ? `under the name “${who}”` : "without a name");
const say = (words) => (part("status").textContent = words);
let name = "", at = 0, passages = [], passage = -1;

function show(index, news = "") {
  at = index;
  const page = JSON.parse(part(`page-${at}`).textContent);
  passages = drawText(part("text"), page.blocks);
  passage = -1;
  part("number").value = at + 1;
  part("id").textContent = rows[at][0].replace(/^'/, "");
  part("url").textContent = page.url;
  part("words").textContent = `${counted(page.words, "word")}; ${number(page.needed)} must be conversation`;
  store.place = { name, at };
  showWork();
  say(`${news} Showing page ${at + 1}.`.trim());
}

function showWork() {
  const { labels } = store.read(name), unsaved = store.unsaved(name);
  const done = Object.keys(labels).filter((page) => labels[page]).map(Number);
  const gaps = (done.at(-1) ?? -1) + 1 - done.length;
  Object.assign(part("bar"), { max: rows.length, value: done.length });
  part("progress").textContent =
    `${number(done.length)} of ${number(rows.length)} labelled${gaps ? `, ${number(gaps)} passed over` : ""}`;
  part("unsaved").textContent = unsaved ? `${number(unsaved)} not saved to a file` : done.length ? "All saved" : "";
  part("unsaved").classList.toggle("some", unsaved > 0);
  part("label").textContent = labels[at] || (at in labels ? "label taken back" : "no label");
  part("label").classList.toggle("given", Boolean(labels[at]));
  for (const kind of kinds) part(`kind-${kind}`).setAttribute("aria-pressed", labels[at] === kind);
  if (store.failed && !part("warning").textContent) {
    part("warning").textContent =
      "This browser's storage is full or switched off. New labels are lost on closing or reloading, unless you save them.";
  }
}

// Goes round to the first page after the last. Undefined if every page has a label.
function unlabelledAfter(index) {
  const { labels } = store.read(name);
  return rows.map((_, step) => (index + 1 + step) % rows.length).find((page) => !labels[page]);
}

function moveOn(news) {
  const next = unlabelledAfter(at);
  if (next !== undefined && next !== at) return show(next, next < at ? `${news} Back to those passed over.` : news);
  showWork();
  say(next === at ? "This is the last page without a label." : `${news} Every page has a label. Press S to save.`);
}

function setLabel(kind) {
  store.change(name, ({ labels, undo }) => {
    undo.push([at, labels[at] ?? ""]);
    labels[at] = kind;
  });
}

function markPassage(rank) {
  for (const mark of passages[passage] ?? []) mark.classList.remove("current");
  passage = rank;
  for (const mark of passages[passage] ?? []) mark.classList.add("current");
}

function savedFile() {
  const { labels } = store.read(name);
  const cell = (text) => (/[",;\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text);
  const answer = (kind) => (kind === undefined ? "" : kind === "" ? "withdrawn" : kind === yes ? "yes" : "no");
  // As wording.without_formulas.
  const labeller = name.replace(/(^|[;,])(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])/g, "$1'");
  const lines = rows.map((row, page) => [...row, answer(labels[page]), labels[page] ?? "", labeller].map(cell).join());
  // The byte-order mark tells Excel that it is UTF-8.
  return new Blob([["\ufeffid,text,label,kind,labeller", ...lines, ""].join("\r\n")], { type: "text/csv" });
}

const actions = {
  previous: () => (at > 0 ? show(at - 1) : say("This is the first page.")),
  next: () => (at + 1 < rows.length ? show(at + 1) : say("This is the last page.")),
  skip: () => moveOn(`Skipped page ${at + 1}.`),
  undo() {
    const last = store.read(name).undo.at(-1);
    if (!last) return say("There is nothing to undo.");
    const [page, before] = last;
    store.change(name, ({ labels, undo }) => {
      undo.pop();
      labels[page] = before;
    });
    show(page, `Undone: page ${page + 1} ${before ? `is ${before} again` : "has no label"}.`);
  },
  clear() {
    if (!store.read(name).labels[at]) return say("This page has no label.");
    setLabel("");
    showWork();
    say(`Took back the label of page ${at + 1}.`);
  },
  jump() {
    if (!passages.length) return say("This page has no marked passage.");
    markPassage((passage + 1) % passages.length);
    passages[passage][0].scrollIntoView();
    say(`Passage ${passage + 1} of ${passages.length}, the most conversation-like first. J goes on to the next.`);
  },
  top() {
    markPassage(-1);
    part("text").scrollTop = 0;
    say("At the top of the text.");
  },
  save() {
    const safe = name.match(/[\p{L}\p{M}\p{N}]+/gu) ?? [];
    const link = document.createElement("a");
    link.download = `${["labels", ...safe].join("-")}.csv`;
    link.href = URL.createObjectURL(savedFile());
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
    store.change(name, (work) => (work.saved = { ...work.labels }));
    showWork();
    say(`Sent ${link.download} to your downloads. Hand it in with: conv-attn audit RUN --labels ${link.download}`);
  },
};
const keys = {
  arrowleft: "previous", arrowright: "next", k: "skip", u: "undo", x: "clear", j: "jump", t: "top", s: "save",
};
kinds.forEach((kind, index) => {
  keys[index + 1] = `kind-${kind}`;
  actions[`kind-${kind}`] = () => {
    setLabel(kind);
    moveOn(`Page ${at + 1} is ${kind}.`);
  };
});

// `answers` holds pairs of words and what to do. Escape does `otherwise`.
function ask(question, answers, otherwise) {
  const dialog = part("question");
  part("asked").textContent = question;
  part("answers").replaceChildren();
  for (const [words, action] of answers) {
    add(part("answers"), "button", "", words).onclick = () => {
      dialog.close();
      action();
    };
  }
  dialog.oncancel = (event) => {
    event.preventDefault();
    dialog.close();
    otherwise();
  };
  dialog.showModal();
}

function become(who, news = "", index = undefined) {
  part("name").value = name = who;
  const last = store.read(name).undo.at(-1)?.[0] ?? -1;
  show(index ?? unlabelledAfter(last) ?? 0, news);
  part("text").focus();
}

// Only the person can tell a corrected name from a second labeller. Two people's labels are never merged.
function takeName() {
  const typed = part("name").value.normalize().replace(/[\s\p{Cc}\p{Cs}\p{Bidi_Control}]+/gu, " ").trim();
  if (typed === name || part("question").open) return;
  const stay = () => become(name, "", at);
  const leave = () => become(typed, store.hasWork(name) ? `The labels given ${under(name)} are kept.` : "");
  const move = () => {
    if (store.hasWork(typed)) return leave();
    store.rename(name, typed);
    become(typed, `Your labels are now ${under(typed)}.`, at);
  };
  if (!store.hasWork(name) || store.hasWork(typed)) return leave();
  const answers = [[`They are mine: keep them ${under(typed)}`, move], ["I am somebody else: start afresh", leave]];
  ask(`Some pages were labelled ${under(name)}. Nothing is lost either way.`, [...answers, ["Cancel", stay]], stay);
}

function goToTyped() {
  const typed = part("number").value.trim(), byId = rows.findIndex(([id]) => id === typed || id === `'${typed}`);
  const index = byId >= 0 && typed.length > `${rows.length}`.length ? byId : Number(typed) - 1;
  if (rows[index] || byId >= 0) return show(rows[index] ? index : byId);
  part("number").value = at + 1;
  say("No page has that number or id.");
}

function onKey(event) {
  if (part("question").open || event.isComposing || event.altKey) return;
  const key = event.key.toLowerCase(), typing = event.target.matches("input");
  let action;
  if (event.ctrlKey || event.metaKey) {
    action = event.shiftKey ? undefined : { s: "save", z: typing ? undefined : "undo" }[key];
  } else if (typing) {
    if (key !== "enter") return;
    // Or it would also press the first button of a question.
    event.preventDefault();
    return part("text").focus();
  } else {
    // Some layouts have their digits on Shift.
    action = keys[key] ?? keys[event.code.match(/^Digit(\d)$/)?.[1]];
    if (key === "arrowup" || key === "arrowdown" || (key === " " && !event.target.matches("button"))) part("text").focus();
  }
  if (!action) return;
  event.preventDefault();
  // Leaving the name's field may raise a question, which comes first.
  part("text").focus();
  if (!event.repeat && !part("question").open) actions[action]();
}

function onStorage(event) {
  if (event.key !== null && event.key !== store.prefix + name) return;
  showWork();
  say(event.newValue ? "Another tab changed these labels." : "Another tab renamed or removed these labels. Type the new name.");
}

function start() {
  for (const [id, action] of Object.entries(actions)) {
    part(id).onclick = (event) => {
      action();
      // After a click, the space bar must scroll and not press the button again.
      if (event.detail) part("text").focus();
    };
  }
  part("name").onchange = takeName;
  part("number").onchange = goToTyped;
  part("number").onfocus = () => part("number").select();
  part("total").textContent = `of ${number(rows.length)}`;
  addEventListener("keydown", onKey);
  addEventListener("storage", onStorage);
  addEventListener("beforeunload", (event) => store.atRisk() && event.preventDefault());

  const place = store.place, names = store.names();
  if (place) return become(place.name, "", place.at);
  if (!names.some(Boolean)) return become("");
  const newcomer = () => {
    become("", "Type your name.");
    part("name").focus();
  };
  const known = names.map((who) => [who || "The one without a name", () => become(who)]);
  ask("This browser holds labels for this sheet. Who is labelling?", [...known, ["Somebody else", newcomer]], newcomer);
}

if (rows.length) start();
else part("progress").textContent = "This sheet has no pages.";
