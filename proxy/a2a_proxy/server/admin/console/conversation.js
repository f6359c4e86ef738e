// What was said in a task, and who signed each message.

import { el, empty, faint, present, tag } from "./elements.js";
import { Feed } from "./feed.js";
import { party, whole } from "./names.js";
import { taskTabs } from "./timeline.js";
import { query, view } from "./view.js";
import { counted, moment, number } from "./words.js";

const TONES = { signed: ".answered", envelope: ".answered", false: ".refused" };
const ALARMING = ["fault", "error", "refusal"];

// Each reading is costly and is logged, so it is done only when the reader asks.
const conversation = new Feed(
  ({ conversation: task, said: request }) => (task || request) && `conversation?${query({ task, request })}`,
  { polls: false },
);

export const conversationView = {
  feed: conversation,
  title: () => (view().conversation ? ["Task ", whole(view().conversation)] : ["Request ", whole(view().said)]),
  tabs: () => [view().conversation && taskTabs(view().conversation), el("button.again", "Read again")],
  render({ items, kept }) {
    if (items.length) return el("ol.messages", items.map(message));
    return empty(kept ? "Nothing of it is on record." : "No agent keeps what is said. That takes “record: bodies”.");
  },
};

function message({ at, kind, role, from, to, title, parts = [], verdict, basis, notes = [], push, times }) {
  const said = ALARMING.includes(kind) ? "p.problem" : "p.lead";
  return el(
    role === "agent" ? "li.reply" : "li",
    el(
      "p.spread",
      el("b", kind === "fault" ? "Verification" : [party(from), " → ", party(to)]),
      el("span", title, push && [" ", tag("pushed")], times && [" ", tag(`${number(times)} times`)]),
      faint(moment(at)),
    ),
    parts.map((part) => el(`${said}.said`, content(part))),
    basis && el(`p.basis.key${TONES[verdict] ?? ""}`, basis),
    notes.map((text) => el("p.basis", text)),
  );
}

/** A file's address stays text, since a stranger chose it. */
function content({ kind, text = "", cut, name, media_type, size, url }) {
  if (kind === "file")
    return [
      tag("file"),
      " ",
      [name, media_type, present(size) && counted(size, "byte"), url].filter(present).join(", "),
    ];
  const lines = text
    .replaceAll("\t", "    ")
    .split(/\r?\n/)
    .map((line, index) => [index > 0 && el("br"), line]);
  return [el(kind === "data" ? "code" : "bdi", lines), cut && faint(` … and ${counted(cut, "more character")}`)];
}

document.addEventListener("click", ({ target }) => target.matches(".again") && conversation.load());
