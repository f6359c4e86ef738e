// The address's fragment says what to show, so every view has a link and Back works.
// Feeds poll the admin API for it, and `draw` turns their data into elements.
// Strangers write much of that data. It enters the page only through `el`, as text.

const REFRESH_MS = 3000;
const TIMEOUT_MS = 15_000;
const PAGE = 25;
const MAX_AGENTS = 200;
const MAX_STEPS = 200;
const MAX_BARS = 60;
const PERIODS = { 15: "15 min", 60: "1 hour", 360: "6 hours", 1440: "24 hours" };
const FILTERS = ["caller", "agent", "outcome", "task", "context", "user"];
const STEP_FIELDS = {
  task: "Task", context: "Context", message: "Message", skill: "Skill", user: "User", grant: "Grant",
  charged: "Charged", would_refuse: "Would refuse", events: "Events", method: "Identified by", request_id: "Request",
};

// Elements

const $ = (selector) => document.querySelector(selector);

/** `el("a.name", {href}, ...children)`. Strings become text, and empty children are left out. */
function el(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat().filter(present).map((each) => (each instanceof Node ? each : visible(each))));
  return node;
}

const present = (value) => value !== undefined && value !== null && value !== false && value !== "";

/** Spells out characters that could hide text or turn it around. */
const visible = (value) =>
  String(value).replace(/[\p{Cc}\p{Bidi_Control}]/gu, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`);

function sized(node, share) {
  node.style.setProperty("--share", `${(100 * share).toFixed(2)}%`);
  return node;
}

/** Replaces a node's children if they differ, without taking the reader's focus, selection or place. */
function fill(node, ...children) {
  const next = node.cloneNode();
  next.append(...children.flat().filter(present));
  const selection = getSelection();
  if (next.isEqualNode(node) || (!selection.isCollapsed && node.contains(selection.anchorNode))) return;
  const focused = node.contains(document.activeElement) && document.activeElement.dataset.key;
  node.replaceChildren(...next.childNodes);
  focus(node, focused);
}

function focus(node, key) {
  if (key) node.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
}

function table(headings, rows) {
  const cell = (content, index) => el("td", { "data-label": headings[index] }, content);
  return el("table",
    el("thead", el("tr", headings.map((heading) => el("th", { scope: "col" }, heading)))),
    el("tbody", rows.map((row) => el("tr", row.map(cell)))));
}

const pairs = (entries) => entries.map(([name, value]) => el("div", el("dt", name), el("dd", value)));
const empty = (text) => el("p.empty", text);
const faint = (text) => el("span.faint", text);
const none = () => el("span.faint.none", "–");

// Words and numbers

const number = (value) => value.toLocaleString();
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const duration = (ms) => (ms < 1000 ? `${ms} ms` : `${+(ms / 1000).toFixed(1)} s`);
const shortened = (text, most) => (text.length > most ? `${text.slice(0, most - 7)}…${text.slice(-6)}` : text);
const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);

function clock(at, timeStyle = "medium") {
  const date = new Date(at);
  const time = date.toLocaleTimeString([], { timeStyle, hourCycle: "h23" });
  if (date.toDateString() === new Date().toDateString()) return time;
  return `${date.toLocaleDateString([], { month: "short", day: "numeric" })} ${time}`;
}

// What to show

const view = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
const query = (values) => new URLSearchParams(Object.entries(values).filter(([, value]) => present(value)));
const address = (changes) => `#${query({ ...view(), minutes: period(), ...changes })}`; // a bare # would scroll
const link = (key, changes, ...children) => el("a", { href: address(changes), "data-key": key }, ...children);
const filters = (from) => Object.fromEntries(FILTERS.map((name) => [name, from[name]]));
const only = (filter) => ({ ...filters(filter), cursor: null });
const period = () => (Object.hasOwn(PERIODS, view().minutes) ? view().minutes : "60");

// Data

let paused = false;

/** Polls the path that `wanted` gives for the view. A failure keeps that path's last data. */
class Feed {
  data = null;
  error = null;
  #wanted;
  #path;
  #pathOfData;
  #timer;
  #turn = 0;

  constructor(wanted) {
    this.#wanted = wanted;
  }

  follow() {
    const path = this.#wanted(view());
    if (path === this.#path) return;
    this.#path = path;
    this.load();
  }

  async load() {
    clearTimeout(this.#timer);
    const [turn, started] = [++this.#turn, performance.now()];
    const [data, error] = this.#path ? await get(this.#path).then((data) => [data], (error) => [null, error]) : [];
    if (turn !== this.#turn) return;
    if (data || this.#pathOfData !== this.#path) [this.data, this.#pathOfData] = [data, this.#path];
    this.error = error;
    const took = error ? 0 : performance.now() - started; // a costly query is asked less often
    this.#timer = setTimeout(() => paused || document.hidden || this.load(), Math.max(REFRESH_MS, 10 * took));
    draw();
  }
}

async function get(path) {
  // Not the document's own base, which may hold a password that `fetch` would refuse.
  const url = new URL(`api/${path}`, location.origin + location.pathname);
  const reply = await fetch(url, { signal: AbortSignal.timeout(TIMEOUT_MS) }).catch(() => null);
  if (!reply) throw new Error("The proxy does not answer.");
  const body = await reply.json().catch(() => null);
  if (reply.ok && body) return body;
  throw new Error(body?.error?.message ?? `The proxy answered with HTTP ${reply.status}.`);
}

const feeds = {
  traffic: new Feed(() => `stats?minutes=${period()}`),
  agents: new Feed(() => `agents?limit=${MAX_AGENTS}`),
  receipts: new Feed((view) => `receipts?${query({ ...filters(view), cursor: view.cursor, limit: PAGE })}`),
  detail: new Feed(({ timeline, at }) => {
    const asked = timeline ? { task: timeline } : { since: at, until: at };
    return (timeline || at) && `receipts?${query({ ...asked, limit: MAX_STEPS })}`;
  }),
};

/** The config's agents and then the registry's, by DID. */
function knownAgents() {
  const { local = [], items = [] } = feeds.agents.data ?? {};
  const agents = new Map(local.map((own) => [own.did, { did: own.did, name: own.name, own }]));
  for (const record of items) {
    const { did, name } = record;
    agents.set(did, { ...agents.get(did), did, name: typeof name === "string" && name ? name : did, record });
  }
  return agents;
}

let agents = knownAgents();

/** Names need not be unique, so only one that is stands for a DID in the filter. */
function didOf(name) {
  const named = [...agents.values()].filter((agent) => agent.name === name);
  return named.length === 1 ? named[0].did : name;
}

function party(id) {
  if (!id) return faint("anonymous");
  const name = agents.get(id)?.name ?? id;
  return el(name === id ? "code" : "bdi", { title: id }, shortened(name, name === id ? 22 : 40));
}

// Traffic

let chosenBar = null;

function bars() {
  const timeline = feeds.traffic.data?.timeline ?? [];
  const step = Math.ceil(timeline.length / MAX_BARS);
  return Array.from({ length: timeline.length / step || 0 }, (_, index) => {
    const minutes = timeline.slice(index * step, (index + 1) * step);
    const reasons = {};
    for (const [reason, count] of minutes.flatMap((minute) => Object.entries(minute.refusals))) {
      reasons[reason] = (reasons[reason] ?? 0) + count;
    }
    const [calls, refused] = [sum(minutes, (minute) => minute.calls), sum(minutes, (minute) => minute.refused)];
    return { at: minutes[0].at, step, calls, refused, reasons };
  });
}

/** A round number that is at least `most`, and whose half is whole. */
function ceiling(most) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(most, 1)));
  return [1, 1.2, 1.6, 2, 3, 4, 6, 8, 10].map((factor) => factor * unit).find((top) => top >= most && top % 2 === 0);
}

function drawTraffic() {
  const stats = feeds.traffic.data;
  fill($("#periods"), Object.entries(PERIODS).map(([minutes, label]) => {
    const choice = link(minutes, { minutes }, label);
    choice.ariaCurrent = String(minutes === period());
    return choice;
  }));
  const within = (ms) => (ms ? `≤ ${duration(ms)}` : none());
  const share = stats?.refused > 0 && el("small", ` ${((100 * stats.refused) / stats.calls).toFixed(1)}%`);
  fill($("#totals"), pairs([
    ["Calls", stats ? number(stats.calls) : none()],
    ["Refused", stats ? [number(stats.refused), share] : none()],
    ["Median", within(stats?.latencyMs.p50)],
    ["99th percentile", within(stats?.latencyMs.p99)],
  ]));
  fill($("#reasons"), stats && reasonList(stats));
  drawChart();
}

function reasonList({ refusals, refused }) {
  if (!refused) return empty("Nothing was refused.");
  return el("ul", Object.entries(refusals).map(([outcome, count]) => {
    const row = link(outcome, only({ outcome }), el("code", outcome), el("span", number(count)));
    return el("li", sized(row, count / refused));
  }));
}

function drawChart() {
  const all = bars();
  if (!all.some((bar) => bar.calls)) {
    fill($("#chart"), feeds.traffic.data && empty(`No calls in the last ${PERIODS[period()].replace(/^1 /, "")}.`));
    return fill($("#readout"));
  }
  const top = ceiling(Math.max(...all.map((bar) => bar.calls)));
  const column = ({ calls, refused }, index) =>
    el(index === chosenBar ? "div.chosen" : "div", { "data-bar": index },
      refused > 0 && sized(el("i.refused"), refused / top),
      calls > refused && sized(el("i.answered"), (calls - refused) / top));
  const times = [all[0], all[all.length >> 1]].map((bar) => clock(bar.at, "short"));
  fill($("#chart"),
    el("div.scale", [top, top / 2, 0].map((value) => el("span", number(value)))),
    el("div.bars", all.map(column)),
    el("div.times", [...times, "now"].map((time) => el("span", time))));
  fill($("#readout"), all[chosenBar] ? readout(all[chosenBar]) : legend(all[0]));
}

const legend = ({ step }) => [
  el("span.key.answered", "Admitted"),
  el("span.key.refused", "Refused"),
  faint(step === 1 ? "Calls a minute" : `Calls in ${step} minutes`),
];

const readout = ({ at, calls, reasons }) => [
  el("b", `${clock(at, "short")}: ${counted(calls, "call")}`),
  ...Object.entries(reasons).map(([reason, count]) => el("span.key.refused", `${number(count)} ${reason}`)),
];

function chooseBar(index) {
  if (index === chosenBar) return;
  chosenBar = index;
  drawChart();
}

// Agents

function agentTable({ items, total }) {
  const rows = [...agents.values()].map((agent) => {
    const { did, own, record } = agent;
    const series = feeds.traffic.data?.series.filter((each) => each.peer === did || each.agent === own?.name) ?? [];
    const tally = (name) => (series.some((each) => each[name]) ? number(sum(series, (each) => each[name])) : none());
    const capabilities = Array.isArray(record?.capabilities) && record.capabilities.map(String).join(", ");
    return [
      [link(did, only(own ? { agent: own.name } : { caller: did }), party(did)), ...tags(agent)],
      el("code.faint", { title: did }, shortened(did, 28)),
      trust(record),
      liveness(record),
      capabilities ? shortened(capabilities, 60) : none(),
      tally("calls"),
      tally("refused"),
    ];
  });
  return [
    table(["Agent", "DID", "Trust", "Liveness", "Capabilities", "Calls", "Refused"], rows),
    total > items.length && el("p.note", `The ${items.length} most trusted of the registry's ${number(total)} agents.`),
  ];
}

function tags({ own, record }) {
  const apply = {
    local: own && !own.gateway,
    gateway: own?.gateway,
    audit: own?.mode === "audit",
    "battle-tested": record?.isBattleTested === true,
  };
  return Object.keys(apply).filter((tag) => apply[tag]).map((tag) => el("span.tag", tag));
}

function trust(record) {
  if (!present(record?.trustScore)) return faint("no score");
  return [sized(el("i.meter"), record.trustScore / 100), String(+record.trustScore.toFixed(1))];
}

function liveness(record) {
  if (!record) return faint("not registered");
  if (record.status !== "active") return el("span.key.refused", shortened(record.status, 20));
  if (!record.url) return faint("only calls");
  return record.isLive ? el("span.key.answered", "live") : el("span.key.refused", "not live");
}

// Receipts

const iso = (at) => new Date(at).toISOString();
const moment = (at) => el("time", { datetime: iso(at), title: iso(at) }, clock(at));
const callee = (receipt) => (receipt.peer || receipt.callee ? party(receipt.peer || receipt.callee) : none());
const action = ({ operation, part }) => [operation ?? "HTTP", part !== "answer" && el("span.tag", `stream ${part}`)];

function outcome({ outcome, state, would_refuse }) {
  if (outcome === "CALLER_LEFT") return el("span.key", "caller left");
  if (outcome !== "ANSWERED") return el("code.key.refused", outcome);
  const waived = would_refuse && el("span.tag", { title: would_refuse }, "would refuse");
  return el("span.key.answered", shortened(state ?? "answered", 24), waived);
}

function receiptTable({ items, cursor }) {
  if (!items.length) {
    if (cursor) return empty("No match yet. Choose Older to search further.");
    const lead = FILTERS.some((name) => view()[name]) ? "No receipt matches." : "No receipts yet.";
    return empty(`${lead} A caller that fails to prove who it is leaves none, and is only counted and logged.`);
  }
  return table(["Time", "Caller", "Callee", "Operation", "Outcome", "Charged", "Task"], items.map((receipt) => {
    const { at, caller, task, chain, seq } = receipt;
    const key = `${chain}-${seq}`;
    return [
      link(key, { receipt: key, at: iso(at) }, moment(at)),
      caller ? link(`${key} caller`, { caller, cursor: null }, party(caller)) : party(caller),
      callee(receipt),
      action(receipt),
      outcome(receipt),
      receipt.charged ?? none(),
      task ? link(`${key} task`, { timeline: task }, el("code", { title: task }, shortened(task, 15))) : none(),
    ];
  }));
}

function drawPages() {
  const { cursor } = feeds.receipts.data ?? {};
  fill($("#pages"),
    FILTERS.some((name) => view()[name]) && link("clear", only({}), "Clear filters"),
    view().cursor && link("newest", { cursor: null }, "Newest"),
    cursor && link("older", { cursor }, "Older"));
}

function drawChoices() {
  const offer = (id, values) => fill($(id), values.map((value) => el("option", { value })));
  const all = [...agents.values()];
  offer("#caller-choices", all.map(({ did, name }) => (didOf(name) === did ? name : did)));
  offer("#agent-choices", all.filter(({ own }) => own).map(({ own }) => own.name));
  offer("#outcome-choices", ["ANSWERED", "REFUSED", ...Object.keys(feeds.traffic.data?.refusals ?? {})]);
}

// One task's timeline, or one receipt

function stepList({ items, cursor }) {
  const { timeline, receipt: wanted } = view();
  const receipts = items.filter(({ chain, seq }) => timeline || `${chain}-${seq}` === wanted).reverse();
  if (!receipts.length) return empty("The store has no such receipt. It may have been pruned.");
  return [
    timeline && cursor && el("p.note", `The last ${receipts.length} steps. "receipts replay" shows all.`),
    el("ol.steps", receipts.map((receipt) => step(receipt, receipt.at - receipts[0].at))),
  ];
}

function step(receipt, elapsed) {
  const inTitle = view().timeline && "task";
  const shown = Object.entries(STEP_FIELDS).filter(([name]) => name in receipt && name !== inTitle);
  const side = receipt.action === "a2a_send" ? "sent" : "received";
  const when = el("span.faint", moment(receipt.at), elapsed > 0 && ` +${duration(elapsed)}`);
  const how = faint([side, receipt.binding, receipt.version].filter(present).join(" · "));
  return el("li",
    el("p", el("b", action(receipt)), outcome(receipt), when),
    el("p", el("span", party(receipt.caller), " → ", callee(receipt)), how),
    el("dl", pairs(shown.map(([name, label]) => [label, el("code", receipt[name])]))));
}

// The page

function draw() {
  agents = knownAgents();
  drawTraffic();
  drawPages();
  drawChoices();
  for (const [name, render] of Object.entries({ agents: agentTable, receipts: receiptTable, detail: stepList })) {
    const { data, error } = feeds[name];
    fill($(`#${name} .content`), data ? render(data) : !error && empty("Loading…"));
  }
  for (const [name, { data, error }] of Object.entries(feeds)) {
    const text = error ? `${error.message}${data ? " (Showing the last data.)" : ""}` : data?.registryError;
    $(`#${name} .problem`).hidden = !text;
    fill($(`#${name} .problem`), text && el("span", text));
  }
  const failing = feeds.traffic.error || feeds.agents.error;
  const health = failing ? el("span.key.refused", "Retrying") : el("span.key.answered", "Live");
  fill($("#status"), paused ? el("span.key", "Paused") : health);
  $("#pause").textContent = paused ? "Resume" : "Pause";
}

let opener = null;

function navigate() {
  const shown = view();
  const name = agents.get(shown.caller)?.name;
  const typed = { ...shown, caller: name && didOf(name) === shown.caller ? name : shown.caller };
  for (const field of FILTERS) $("#filters").elements[field].value = typed[field] ?? "";
  getSelection().empty();
  fill($("#detail-title"), shown.timeline ? ["Task ", el("code", shown.timeline)] : "Receipt");
  if (!$("#detail").open) opener = document.activeElement.dataset.key;
  if (shown.timeline || shown.at) $("#detail").showModal();
  else $("#detail").close();
  for (const feed of Object.values(feeds)) feed.follow();
  draw();
}

function resume() {
  if (!paused && !document.hidden) for (const feed of Object.values(feeds)) feed.load();
  draw();
}

addEventListener("hashchange", navigate);
document.addEventListener("visibilitychange", resume);

$("#pause").addEventListener("click", () => {
  paused = !paused;
  resume();
});

$("#filters").addEventListener("submit", (event) => {
  event.preventDefault();
  const typed = Object.fromEntries(new FormData(event.target));
  location.hash = address(only({ ...typed, caller: didOf(typed.caller.trim()) }));
});

for (const list of [$("#reasons"), $("#agents")]) {
  list.addEventListener("click", ({ target }) => target.closest("a") && $("#receipts").scrollIntoView());
}

$("#close").addEventListener("click", () => $("#detail").close());
$("#detail").addEventListener("close", () => {
  if (view().timeline || view().at) location.hash = address({ timeline: null, receipt: null, at: null });
  focus($("#receipts"), opener);
});

$("#chart").addEventListener("pointermove", ({ target }) => {
  const bar = target.closest("[data-bar]");
  chooseBar(bar && Number(bar.dataset.bar));
});
$("#chart").addEventListener("keydown", (event) => {
  const last = bars().length - 1;
  const from = chosenBar ?? last + 1;
  const next = { ArrowLeft: from - 1, ArrowRight: from + 1, Home: 0, End: last }[event.key];
  if (next === undefined) return;
  event.preventDefault();
  chooseBar(Math.max(0, Math.min(last, next)));
});
for (const leaving of ["pointerleave", "blur"]) $("#chart").addEventListener(leaving, () => chooseBar(null));

navigate();
