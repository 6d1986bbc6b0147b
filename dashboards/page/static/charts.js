// A panel's rows as a Plotly figure, with the entries of its key.
"use strict";

const RUN_COLOURS = ["blue", "orange", "green", "purple", "red", "teal", "gray"];
const DECISION_MARKS = {
  promoted: ["triangle-up", "▲"],
  refused: ["x", "✖"],
  deferred: ["circle-open", "○"],
  rolled_back: ["triangle-left", "◀"],
  retracted: ["diamond", "◆"],
  unlearned: ["diamond-open", "◇"],
  rebased: ["square", "■"],
  reconfigured: ["square-open", "□"],
};
const AXES = {
  Time: { type: "date", nticks: 5 },
  Samples: { type: "log", dtick: 1, tickformat: ",d" },
  Set: { type: "category" },
  Cell: { type: "category" },
  Rate: { type: "category" },
};
const LARGEST_BUBBLE = 26; // pixels across

const css = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
// Plotly reads tags in its text.
const escaped = (text) => String(text).replace(/[&<>]/g, (c) => `&#${c.charCodeAt(0)};`);
const column = (rows, name) => rows.map((row) => row[name]);

function written(value, { signed = false, whole = Number.isInteger(value) } = {}) {
  if (typeof value !== "number") return value ?? "–";
  const digits = whole ? 0 : 2;
  const style = { minimumFractionDigits: digits, maximumFractionDigits: digits };
  const signDisplay = signed ? "exceptZero" : "auto";
  return value.toLocaleString(language, { ...style, signDisplay }).replace("-", "−");
}

function frame(x, rows) {
  const axis = { fixedrange: true, automargin: true, gridcolor: css("grid"), zeroline: false };
  const few = x === "Stage" && rows.at(-1)[x] - rows[0][x] < 8; // or ticks fall between stages
  return {
    margin: { l: 8, r: 8, t: 4, b: 8 },
    font: { family: getComputedStyle(document.body).fontFamily, size: 11, color: css("soft") },
    paper_bgcolor: css("card"),
    plot_bgcolor: css("card"),
    showlegend: false,
    separators: language === "fr" ? ",\u202f" : ".,",
    uirevision: x, // a zoom outlasts new results
    bargap: rows.length < 6 ? 0.6 : 0.2,
    hovermode: "x unified",
    hoverdistance: 8,
    hoverlabel: { bgcolor: css("card"), bordercolor: css("line"), font: { color: css("ink") } },
    xaxis: {
      ...axis,
      fixedrange: matchMedia("(pointer: coarse)").matches, // dragging zooms, but a finger scrolls
      showgrid: false,
      linecolor: css("line"),
      title: { text: t(x === "Time" ? "Stream time, UTC" : x), standoff: 6, font: { size: 11 } },
      ...(AXES[x] ?? { type: "linear", tickformat: ",d" }),
      ...(few ? { dtick: 1 } : {}),
    },
    yaxis: { ...axis, nticks: 6, ticklabelstandoff: 4, zerolinecolor: css("gray") },
  };
}

function linesOf(panel, colours) {
  if (!("Run" in panel.rows[0])) {
    const spare = RUN_COLOURS.filter((c) => !panel.series.some((name) => colours[name] === c));
    const colour = (name) => colours[name] ?? spare.shift() ?? "gray";
    return panel.series.map((name) => ({ name: t(name), y: name, rows: panel.rows, colour: colour(name) }));
  }
  return colours.runs.map((name, index) => ({
    name,
    y: panel.series[0],
    rows: panel.rows.filter((row) => row.Run === name),
    colour: RUN_COLOURS[index % RUN_COLOURS.length],
  }));
}

function trace(panel, line, x) {
  const rows = line.rows.filter((row) => row[line.y] !== null);
  if (x !== "Set") rows.sort((a, b) => (a[x] > b[x]) - (a[x] < b[x]));
  const y = column(rows, line.y);
  const format = y.every(Number.isInteger) ? ",d" : panel.signed ? "+.2f" : ",.4~r";
  const shared = {
    name: escaped(line.name),
    x: column(rows, x),
    y,
    text: rows.map((row) => ("Version" in row && line.y !== "Base" ? `, version ${row.Version}` : "")),
    hovertemplate: `%{y:${format}}%{text}`,
  };
  if (panel.kind === "bars") {
    const color = y.map((value) => css(value < 0 ? "red" : line.colour));
    return { ...shared, type: "bar", textposition: "none", marker: { color } };
  }
  return {
    ...shared,
    mode: rows.length > 15 ? "lines" : "lines+markers",
    line: { color: css(line.colour), width: line.colour === "gray" ? 1.5 : 2.2 },
    marker: { size: 6 },
    cliponaxis: false,
  };
}

function decisionKey(decisions, colours) {
  return Object.entries(DECISION_MARKS)
    .filter(([kind]) => decisions.some((row) => row.Decision === kind))
    .map(([kind, [, sign]]) => ({ name: t(kind.replace("_", " ")), sign, colour: colours[kind] }));
}

// The marks get a strip of their own, above the lines.
function annotate(figure, decisions, x, colours) {
  for (const [kind, [symbol]] of Object.entries(DECISION_MARKS)) {
    const rows = decisions.filter((row) => row.Decision === kind);
    const name = t(kind.replace("_", " "));
    if (!rows.length) continue;
    figure.data.push({
      name,
      x: column(rows, x),
      y: rows.map(() => 0.97),
      yaxis: "y2",
      mode: "markers",
      cliponaxis: false,
      marker: { symbol, size: 8, color: css(colours[kind]) },
      text: rows.map((row) => escaped(row.Reason.slice(0, 200)).replace(/(.{36}\S*) /g, "$1<br>")),
      hovertemplate: `${name}: %{text}<extra></extra>`,
    });
  }
  figure.layout.yaxis.domain = [0, 0.92];
  figure.layout.yaxis2 = { domain: [0.92, 1], range: [0.9, 1.02], visible: false, fixedrange: true };
  figure.layout.hoversubplots = "axis";
}

// As between a replay of 1998 and today's edits, where a true scale would squeeze all into two lines.
function hasLongGap(rows) {
  const times = rows.map((row) => Date.parse(row.Time)).sort((a, b) => a - b);
  return times.length > 2 && times.slice(1).some((time, at) => time - times[at] > (times.at(-1) - times[0]) / 2);
}

function labelByTime(axis, rows) {
  const ticks = [rows[0], rows[rows.length >> 1], rows.at(-1)];
  Object.assign(axis, { tickvals: column(ticks, "Sentences"), ticktext: ticks.map((row) => row.Time.slice(0, 10)) });
  axis.title.text = t("Stream time, spaced by sentence");
}

function chart(panel, { axis, colours, decisions }) {
  const overStream = panel.x === "Sentences";
  const uneven = overStream && axis === "Time" && hasLongGap(panel.rows);
  const x = overStream && !uneven ? axis : panel.x;
  const lines = linesOf(panel, colours);
  const entry = ({ name, y, rows, colour }) => {
    const last = panel.signed ? ` ${written(rows.at(-1)?.[y], { signed: true, whole: false })}` : "";
    return { name: name + last, colour, sign: "●" };
  };
  const figure = {
    data: lines.map((line) => trace(panel, line, x)).reverse(), // the first is drawn on top
    layout: frame(x, panel.rows),
    key: lines.length > 1 ? lines.map(entry) : [],
  };
  if (uneven) labelByTime(figure.layout.xaxis, panel.rows);
  if (x === "Set") figure.data.reverse(); // bars stand side by side, in the key's order
  if (panel.series[0] === "Adapted" && lines.length === 2) {
    Object.assign(figure.data[1], { fill: "tonexty", fillcolor: `${css("blue")}22` });
  }
  const [only, second] = new Set(figure.data.flatMap((each) => each.x));
  if (x === "Sentences learned" && second === undefined) figure.layout.xaxis.tickvals = [only];
  if (!(x in AXES) && only > 0 && second === undefined) {
    figure.layout.xaxis.range = [0, Math.max(only * 1.15, only + 1)]; // or Plotly spans one unit
    if (panel.kind === "bars") figure.data.forEach((bars) => (bars.width = only / 10));
  }
  const fromZero = panel.signed || panel.kind === "bars" || panel.from_zero;
  if (fromZero) Object.assign(figure.layout.yaxis, { rangemode: "tozero", zeroline: panel.signed });
  if (overStream && decisions.length) annotate(figure, decisions, x, colours);
  return figure;
}

// A column for each row, and a line for each series.
function heat({ rows, series, x, signed }) {
  const z = series.map((name) => column(rows, name));
  // One cell's collapse must not wash out the others.
  const most = Math.max(...z.flat(), 0) || Math.max(...z.flat().map(Math.abs), 0.01);
  const low = signed ? [[0, `${css("red")}99`], [0.5, css("card")]] : [[0, css("card")]];
  const tiles = {
    type: "heatmap",
    x: column(rows, x),
    y: series,
    z,
    ...(signed ? { zmin: -most, zmax: most } : {}),
    colorscale: [...low, [1, `${css("blue")}99`]],
    showscale: false,
    xgap: 2,
    ygap: 2,
    text: z.map((line) => line.map((value) => written(value, { signed, whole: false }))),
    texttemplate: "%{text}",
    textfont: { color: css("ink") },
    hoverinfo: "skip",
  };
  const layout = frame(x, rows);
  Object.assign(layout.yaxis, { type: "category", autorange: "reversed", showgrid: false, dtick: 1 });
  return { data: [tiles], layout, key: [] };
}

// Figure 6 of Knowles et al.
function boxes({ rows, x }) {
  const parts = { lowerfence: "Minimum", q1: "Lower", median: "Median", q3: "Upper", upperfence: "Maximum" };
  const box = { type: "box", x: column(rows, x), name: "Gain", line: { color: css("blue"), width: 1.5 } };
  for (const [part, name] of Object.entries(parts)) box[part] = column(rows, name);
  const marker = { symbol: "triangle-up", size: 8, color: css("red") };
  const deviations = { x: box.x, y: column(rows, "Deviation"), name: "Deviation", mode: "markers", marker };
  const layout = { ...frame(x, rows), hovermode: "closest" };
  layout.yaxis.zeroline = true;
  return { data: [box, deviations], layout, key: [] };
}

// Figure 4 of Knowles et al.: areas stand for counts.
function bubbles(panel, { colours }) {
  const { rows, series, x } = panel;
  const most = Math.max(...column(rows, "Uses"));
  const circles = (name, counts, color) => ({
    x: column(rows, x),
    y: rows.map(() => t(name)),
    mode: "markers",
    cliponaxis: false,
    marker: {
      size: column(rows, counts).map((count) => LARGEST_BUBBLE * Math.sqrt(count / most)),
      color,
      opacity: 1,
      line: { width: 0 },
    },
    text: rows.map((row) => t("{}: {} of {}", t(name), row[name], row.Uses)),
    hoverinfo: counts === name ? "skip" : "text",
  });
  const layout = { ...frame(x, rows), hovermode: "closest" };
  Object.assign(layout.yaxis, { type: "category", range: [series.length - 0.5, -0.5] });
  const outer = series.map((name) => circles(name, "Uses", css("halo")));
  const inner = series.map((name) => circles(name, name, css(colours[name])));
  return { data: [...outer, ...inner], layout, key: [] };
}
