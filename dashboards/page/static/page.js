// Draws the document that answers.py makes. Text reaches the page only as text nodes.
"use strict";

const ASK_EVERY = 2000; // milliseconds
const find = (selector) => document.querySelector(selector);
const ANSWER_WITHIN = 10000;
const NAMING = ["Of", "Sentences with", "Decision"]; // columns that hold our words, not the users'
const QUIET = 120; // seconds without a word from the recorder, after which the page is not live
const view = { results: null, tab: decodeURIComponent(location.hash.slice(1)), tabs: "", elements: new Map() };

function make(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

function stat(panel) {
  const row = panel.rows[0] ?? {};
  const values = panel.series.map((name) => row[name] ?? null);
  const style = { signed: panel.signed, whole: !panel.signed };
  let tone = "";
  if (panel.healthy && !values.includes(null)) {
    const [lowest, highest] = panel.healthy;
    const margins = values.map((value) => (lowest === null ? highest - value : value - lowest));
    tone = margins.every((m) => m > 0) ? "good" : margins.every((m) => m < 0) ? "bad" : "";
  }
  if (panel.signed && values[0] < 0 && tone !== "bad") tone = ""; // a loss is never green
  if (view.undone && panel.signed) tone = "";
  const caption = values.includes(null)
    ? t(panel.lacking)
    : t(panel.caption).replace(/{(\w+)}/g, (_, name) => written(row[name], style));
  return [make("p", `value ${tone}`, written(values[0], style)), make("p", "note", caption)];
}

async function openTerm(term) {
  const { name, terms } = view.page;
  const panel = terms?.[term] ?? (await ask(`${document.body.dataset.source}/term?${new URLSearchParams({ run: name, term })}`));
  find("#term").textContent = term;
  find("#uses").replaceChildren(...(panel.trouble ? [panel.trouble] : sentences(panel)));
  find("dialog").showModal();
}

function table({ rows, of_terms }) {
  const columns = Object.keys(rows[0]).map((name) => {
    const values = column(rows, name).filter((value) => value !== null);
    const isText = values.some((value) => typeof value === "string");
    const kind = !isText ? "number" : values.some((value) => value.length > 40) ? "long" : "";
    return { name, kind, whole: name.endsWith("%") || values.every(Number.isInteger) };
  });
  const cells = (row) =>
    columns.map((c) => {
      const text = NAMING.includes(c.name) ? t(row[c.name]) : written(row[c.name], c);
      const opens = of_terms && c.name === "Term";
      const cell = make("td", c.kind, opens ? Object.assign(make("button", "", text), { onclick: () => openTerm(text) }) : text);
      cell.dataset.label = t(c.name); // a narrow screen shows it beside the value
      return cell;
    });
  const head = make("tr", "", ...columns.map((c) => make("th", c.kind, t(c.name))));
  const body = rows.map((row) => make("tr", "", ...cells(row)));
  const scroll = Object.assign(make("div", "scroll", make("table", "", head, ...body)), { tabIndex: 0 });
  return [scroll];
}

function sentences({ rows, marks }) {
  const pieces = ([word, mark]) => {
    const bare = word.trimEnd();
    return mark ? [make("span", mark, bare), word.slice(bare.length)] : word;
  };
  const list = (row, index) => {
    const saved = written(row["Edits saved"], { signed: true });
    const entries = ["Source", "Reference", "Frozen", "Adapted"].flatMap((name) => {
      const text = make("dd", "", ...(marks[index][name]?.flatMap(pieces) ?? [row[name]]));
      return [make("dt", "", t(name)), Object.assign(text, { dir: "auto" })];
    });
    const place = make("dt", "note", t("Position {} · edits saved: {}", row.Position, saved));
    return make("dl", "", place, ...entries);
  };
  const key = [make("span", "wrong", t("not in the reference")), make("span", "won", t("right in this one only"))];
  return [make("div", "key", ...key), Object.assign(make("div", "scroll", ...rows.map(list)), { tabIndex: 0 })];
}

function keyEntry({ name, sign, colour }) {
  const element = make("span", "", make("b", "", sign), name);
  element.style.setProperty("--colour", `var(--${colour})`);
  return element;
}

function plot(card, { data, layout, key }) {
  if (!card.querySelector(".plot")) card.append(make("div", "key"), make("div", "plot"));
  card.querySelector(".key").replaceChildren(...key.map(keyEntry));
  Plotly.react(card.querySelector(".plot"), data, layout, { displayModeBar: false, responsive: true, showTips: false });
}

function newCard(panel) {
  const title = panel.parts ? t("{}: {}", panel.parts[0], t(panel.parts[1])) : t(panel.title);
  const card = make("article", `card ${panel.kind}`, make("h3", "", title));
  card.style.setProperty("--width", panel.width);
  if (panel.kind === "stat") card.title = t(panel.note);
  else card.append(make("p", "note", t(panel.note)));
  if (panel.of_terms) {
    const search = Object.assign(make("input", ""), { type: "search", placeholder: t("Search"), ariaLabel: t("Search the terms") });
    search.oninput = () => filter(card);
    card.append(search);
  }
  return card;
}

function filter(card) {
  const wanted = card.querySelector("input")?.value.toLowerCase() ?? "";
  for (const row of card.querySelectorAll("tr:has(td)")) row.hidden = !row.textContent.toLowerCase().includes(wanted);
}

function fill(card, panel, context) {
  const figure = { lines: chart, bars: chart, bubbles, heat, boxes }[panel.kind];
  const content = JSON.stringify([panel.rows, view.undone, figure && context]);
  if (card.content === content) return;
  card.content = content;
  if (figure) return plot(card, figure(panel, context));
  const scrolled = card.querySelector(".scroll")?.scrollTop;
  card.querySelector(".body")?.remove();
  card.append(make("div", "body", ...{ stat, table, sentences }[panel.kind](panel)));
  card.querySelector(".scroll")?.scrollTo(0, scrolled);
  filter(card);
}

function hasContent({ kind, rows, series }) {
  const drawn = (row) => !series.length || series.some((name) => row[name] !== null);
  return kind === "stat" || rows.some(drawn);
}

// Only what comes or goes is touched, so the browser keeps the reader's place and focus.
function arrange(sections) {
  const before = view.elements;
  const elements = (view.elements = new Map());
  const once = (key, create) => elements.set(key, before.get(key) ?? create()).get(key);
  const place = (parent, children) => {
    for (const child of [...parent.children]) if (!children.includes(child)) child.remove();
    children.forEach((child, at) => parent.children[at] !== child && parent.insertBefore(child, parent.children[at]));
  };
  const groups = sections.map(({ title, panels }) =>
    panels.map((panel) => once(`${title}/${panel.title}/${panel.kind}`, () => newCard(panel))),
  );
  const section = ({ title, panels }, index) => {
    const element = once(title, () => make("section", "", make("div", "heading", make("h2", "", t(title))), make("div", "cards")));
    const [heading, cards] = element.children;
    if (panels.some(({ x }) => x === "Sentences") && !heading.children[1]) heading.append(make("div", "key"));
    heading.classList.toggle("unseen", panels[0].kind === "stat");
    place(cards, groups[index]);
    return element;
  };
  place(find("#sections"), sections.map(section));
  for (const [key, element] of before) {
    if (!elements.has(key)) element.querySelectorAll(".plot").forEach((each) => Plotly.purge(each));
  }
  return groups.flat();
}

function tell(notices) {
  const notice = ({ title, summary, tone = "bad" }) =>
    make("p", `notice ${tone}`, ...(title ? [make("b", "", `${title}. `)] : []), summary);
  find("#notices").replaceChildren(...notices.map(notice));
}

function showTabs(pages, page) {
  const names = pages.length > 1 ? column(pages, "name") : [];
  const tab = (name) => {
    const onclick = () => {
      history.replaceState(null, "", `#${encodeURIComponent(name)}`);
      draw({ tab: name });
    };
    return Object.assign(make("button", "", name), { onclick });
  };
  if (view.tabs !== JSON.stringify(names)) find("#tabs").replaceChildren(...names.map(tab));
  view.tabs = JSON.stringify(names);
  [...find("#tabs").children].forEach((button, at) => button.setAttribute("aria-current", pages[at] === page));
}

// The last return to earlier weights, if no stage has been promoted since.
function undone({ decisions = [] }) {
  const last = decisions.find(({ Decision }) => ["rolled_back", "promoted"].includes(Decision));
  if (last?.Decision !== "rolled_back") return null;
  const summary = t("Version {} serves again. The gains below are those of the whole history, and include what was set aside.", last.Version);
  return { title: t("Rolled back"), summary };
}

function troubles(run) {
  const alerts = (run.alerts ?? []).map(({ title, summary }) => ({ title: t(title), summary: t(summary) }));
  return run.troubles ?? [...alerts, undone(run)].filter(Boolean);
}

const verdictOn = ({ verdict }) => t(verdict.phrase, verdict.count, verdict.share);

function sideBySide(runs, comparison) {
  const alerts = runs.flatMap((run) => troubles(run).map((each) => ({ ...each, title: `${run.name}: ${each.title}` })));
  const differ = new Set(runs.map(({ verdict }) => `${verdict.count} ${verdict.words}`)).size > 1;
  const caution = { summary: t("These runs were scored on different texts, so their scores can't be compared."), tone: "" };
  const verdicts = runs.map((run) => t("{}: {}", run.name, verdictOn(run))).join("\n");
  const recorder = Math.min(...column(runs, "recorder"));
  return { name: t("Side by side"), sections: [comparison], troubles: alerts, notes: differ ? [caution] : [], verdicts, recorder };
}

function draw(change = {}) {
  const { results, tab } = Object.assign(view, change);
  if (!results) return;
  const { runs, comparison, colours, made } = results;
  const ended = results.ended && t("The replay has ended. To see this again: {}", results.ended);
  const pages = [...(comparison ? [sideBySide(runs, comparison)] : []), ...runs];
  const page = pages.find(({ name }) => name === tab) ?? pages[0];
  if (!page) return tell([{ summary: ended || t("Waiting for the first results."), tone: "" }]);
  const { name, pair, decisions = [], signatures = {}, notes = [], verdict, verdicts = verdict && verdictOn(page) } = page;
  view.page = page;
  document.title = `${name} · keepup`;
  find("#name").textContent = pair ? `${name} · ${pair}` : name;
  showTabs(pages, page);
  if (made || ended) state(made ? t("Report of {}", made) : t("Ended"));
  else if (page.running === false || page.recorder > QUIET) state(t("Not running. These are its last results"));
  else state(t("Live") + lastHeard(page.silence), "live");
  const wrong = troubles(page);
  const health = wrong.length || (verdict ? [page] : runs).some((run) => run.verdict?.loses) ? t("Something needs attention.") : t("Nothing is wrong.");
  find("#verdict").textContent = verdicts ? `${verdicts} ${health}` : "";
  view.undone = Boolean(undone(page));
  const waiting = verdict?.count === 0 ? [{ summary: t("The first sentences are still to be scored."), tone: "" }] : [];
  tell([...(ended ? [{ summary: ended, tone: "" }] : []), ...waiting, ...wrong, ...notes]);
  const sections = page.sections
    .map(({ title, panels }) => ({ title, panels: panels.filter(hasContent) }))
    .filter(({ panels }) => panels.length);
  const cards = arrange(sections);
  find(".heading .key")?.replaceChildren(...decisionKey(decisions, colours).map(keyEntry));
  const context = {
    axis: find("#axis").value,
    colours: { ...colours, runs: column(runs, "name") },
    theme: document.documentElement.className,
    decisions,
  };
  sections.flatMap(({ panels }) => panels).forEach((p, index) => fill(cards[index], p, context));
  const signed = Object.entries(signatures).map(([metric, text]) => make("p", "", `${metric}: ${text}`));
  find("footer").replaceChildren(...signed);
}

function state(text, className = "") {
  Object.assign(find("#state"), { textContent: text, className });
}

function lastHeard(seconds) {
  const units = [["day", 86400], ["hour", 3600], ["minute", 60]];
  const [unit, length] = units.find(([, length]) => seconds >= 2 * length) ?? [];
  return unit ? t("; the trainer last published {}", new Intl.RelativeTimeFormat(language).format(-Math.floor(seconds / length), unit)) : "";
}

async function ask(source) {
  try {
    const response = await fetch(source, { signal: AbortSignal.timeout(ANSWER_WITHIN) });
    if (!response.ok) return { trouble: t("keepup answered with status {}.", response.status) };
    return await response.json();
  } catch {
    return { trouble: t("keepup does not answer. It may have been stopped.") };
  }
}

async function follow(source) {
  while (!view.results?.ended) {
    const results = await ask(source);
    if (results.trouble) {
      tell([{ title: t("Not up to date"), summary: results.trouble }]);
      state(t("Not connected"));
    } else {
      if (results.numbers) find("a[download]").href = results.numbers; // the server is about to go
      draw({ results });
    }
    await new Promise((resolve) => setTimeout(resolve, ASK_EVERY));
  }
}

function setTheme(dark) {
  document.documentElement.classList.toggle("dark", dark);
  draw();
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.onchange = () => setTheme(prefersDark.matches);
find("#theme").onclick = () => {
  const dark = !document.documentElement.classList.contains("dark");
  localStorage.theme = dark ? "dark" : "light";
  setTheme(dark);
};
// Plotly draws at a fixed size, which a printed page does not have.
matchMedia("print").onchange = () => document.querySelectorAll(".plot").forEach((each) => Plotly.relayout(each, { autosize: true }));
find("#axis").onchange = () => draw();
setTheme(localStorage.theme ? localStorage.theme === "dark" : prefersDark.matches);
if (document.body.dataset.source) {
  follow(document.body.dataset.source);
} else {
  draw({ results: JSON.parse(find("#data").textContent) });
}
