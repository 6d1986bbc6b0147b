// Draws the document that answers.py makes. Text reaches the page only as text nodes.
"use strict";

const ASK_EVERY = 2000; // milliseconds
const find = (selector) => document.querySelector(selector);
const view = { results: null, tab: null, layout: "", cards: [] };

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
  const caption = values.includes(null)
    ? panel.lacking
    : panel.caption.replace(/{(\w+)}/g, (_, name) => written(row[name], style));
  return [make("p", `value ${tone}`, written(values[0], style)), make("p", "note", caption)];
}

function table({ rows }) {
  const columns = Object.keys(rows[0]).map((name) => {
    const values = column(rows, name).filter((value) => value !== null);
    const isText = values.some((value) => typeof value === "string");
    const kind = !isText ? "number" : values.some((value) => value.length > 40) ? "long" : "";
    return { name, kind, whole: name.endsWith("%") || values.every(Number.isInteger) };
  });
  const cells = (row) => columns.map((c) => make("td", c.kind, written(row[c.name], c)));
  const head = make("tr", "", ...columns.map((c) => make("th", c.kind, c.name)));
  const body = rows.map((row) => make("tr", "", ...cells(row)));
  return [make("div", "scroll", make("table", "", head, ...body))];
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
      return [make("dt", "", name), Object.assign(text, { dir: "auto" })];
    });
    const place = make("dt", "note", `Position ${written(row.Position)} · edits saved: ${saved}`);
    return make("dl", "", place, ...entries);
  };
  const key = [make("span", "wrong", "not in the reference"), make("span", "won", "right in this one only")];
  return [make("div", "key", ...key), make("div", "scroll", ...rows.map(list))];
}

function keyEntry({ name, sign, colour }) {
  const element = make("span", "", make("b", "", sign), name);
  element.style.setProperty("--colour", `var(--${colour})`);
  return element;
}

function plot(card, { data, layout, key }) {
  if (!card.querySelector(".plot")) card.append(make("div", "key"), make("div", "plot"));
  card.querySelector(".key").replaceChildren(...key.map(keyEntry));
  Plotly.react(card.querySelector(".plot"), data, layout, { displayModeBar: false, responsive: true });
}

function newCard(panel) {
  const card = make("article", `card ${panel.kind}`, make("h3", "", panel.title));
  card.style.setProperty("--width", panel.width);
  if (panel.kind === "stat") card.title = panel.note;
  else card.append(make("p", "note", panel.note));
  return card;
}

function fill(card, panel, context) {
  const figure = { lines: chart, bars: chart, bubbles, heat, boxes }[panel.kind];
  const content = JSON.stringify([panel.rows, figure && context]);
  if (card.content === content) return;
  card.content = content;
  if (figure) return plot(card, figure(panel, context));
  const scrolled = card.querySelector(".scroll")?.scrollTop;
  card.querySelector(".body")?.remove();
  card.append(make("div", "body", ...{ stat, table, sentences }[panel.kind](panel)));
  card.querySelector(".scroll")?.scrollTo(0, scrolled);
}

function hasContent({ kind, rows, series }) {
  const drawn = (row) => !series.length || series.some((name) => row[name] !== null);
  return kind === "stat" || rows.some(drawn);
}

// Cards are made anew only when one comes or goes, so that reading is not disturbed.
function arrange(sections) {
  const layout = JSON.stringify(sections.map(({ panels }) => column(panels, "title")));
  if (layout === view.layout) return;
  document.querySelectorAll(".plot").forEach((element) => Plotly.purge(element));
  const groups = sections.map(({ panels }) => panels.map(newCard));
  const section = ({ title, panels }, index) => {
    const heading = make("div", "heading", make("h2", "", title));
    if (panels.some(({ x }) => x === "Sentences")) heading.append(make("div", "key"));
    heading.hidden = panels[0].kind === "stat";
    return make("section", "", heading, make("div", "cards", ...groups[index]));
  };
  find("main").replaceChildren(...sections.map(section));
  Object.assign(view, { layout, cards: groups.flat() });
}

function tell(notices) {
  const notice = ({ title, summary, tone = "bad" }) =>
    make("p", `notice ${tone}`, ...(title ? [make("b", "", `${title}. `)] : []), summary);
  find("#notices").replaceChildren(...notices.map(notice));
}

function showTabs(pages, page) {
  const tab = ({ name }, index) => {
    const button = make("button", "", name);
    button.setAttribute("aria-current", pages[index] === page);
    button.onclick = () => draw({ tab: index });
    return button;
  };
  find("#tabs").replaceChildren(...(pages.length > 1 ? pages.map(tab) : []));
}

function draw(change = {}) {
  const { results, tab } = Object.assign(view, change);
  if (!results) return;
  const { runs, comparison, colours, ended, made } = results;
  const together = comparison ? [{ name: "Side by side", sections: [comparison] }] : [];
  const pages = [...together, ...runs];
  const page = pages[tab ?? 0];
  if (!page) return tell([{ summary: ended || "Waiting for the first results.", tone: "" }]);
  const { name, pair, alerts = [], decisions = [], signatures = {} } = page;
  document.title = `${name} · keepup`;
  find("#name").textContent = pair ? `${name} · ${pair}` : name;
  showTabs(pages, page);
  if (made || ended) state(made ? `Report of ${made}` : "Ended");
  else state(`Live${lastHeard(page.silence)}`, "live");
  tell([...(ended ? [{ summary: ended, tone: "" }] : []), ...alerts]);
  const sections = page.sections
    .map(({ title, panels }) => ({ title, panels: panels.filter(hasContent) }))
    .filter(({ panels }) => panels.length);
  arrange(sections);
  find(".heading .key")?.replaceChildren(...decisionKey(decisions, colours).map(keyEntry));
  const context = {
    axis: find("#axis").value,
    colours: { ...colours, runs: column(runs, "name") },
    theme: document.documentElement.className,
    decisions,
  };
  sections.flatMap(({ panels }) => panels).forEach((p, index) => fill(view.cards[index], p, context));
  const signed = Object.entries(signatures).map(([metric, text]) => make("p", "", `${metric}: ${text}`));
  find("footer").replaceChildren(...signed);
}

function state(text, className = "") {
  Object.assign(find("#state"), { textContent: text, className });
}

function lastHeard(seconds) {
  const units = [["day", 86400], ["hour", 3600], ["minute", 60]];
  const [unit, length] = units.find(([, length]) => seconds >= 2 * length) ?? [];
  return unit ? `; the trainer last published ${Math.floor(seconds / length)} ${unit}s ago` : "";
}

async function ask(source) {
  try {
    const response = await fetch(source);
    if (!response.ok) return { trouble: `keepup answered with status ${response.status}.` };
    return await response.json();
  } catch {
    return { trouble: "keepup does not answer. It may have been stopped." };
  }
}

async function follow(source) {
  while (!view.results?.ended) {
    if (!document.hidden || !view.results) {
      const results = await ask(source);
      if (results.trouble) {
        tell([{ title: "Not up to date", summary: results.trouble }]);
        state("Not connected");
      } else {
        draw({ results });
      }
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
find("#theme").onclick = () => setTheme(!document.documentElement.classList.contains("dark"));
find("#axis").onchange = () => draw();
setTheme(prefersDark.matches);
if (document.body.dataset.source) {
  follow(document.body.dataset.source);
} else {
  draw({ results: JSON.parse(find("#data").textContent) });
}
