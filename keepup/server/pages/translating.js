// A text or a document, sentence by sentence.
import { button, field, form, guarded, inLanguage, make, request, say, call, t, upload } from "./common.js";
import { drop, keep, keepDocument, keptArea, keptDocument } from "./drafts.js";
import { Sentence } from "./sentence.js";

const AT_ONCE = 8; // sentences in a request
const AHEAD = 24; // sentences that are kept fresh below the one in hand

export async function translating(main) {
  const opened = await keptDocument();
  main.replaceChildren(...(opened ? desk(main, opened) : opening(main)));
}

function opening(main) {
  async function open(file) {
    const { pieces } = await call("POST", "/v1/documents/sentences", upload(file));
    if (!pieces.length) throw new Error(t("There is nothing to translate in it."));
    const id = `page-${crypto.getRandomValues(new BigUint64Array(1))[0].toString(16)}`;
    await keepDocument({ id, name: file.name, content: await file.arrayBuffer(), pieces });
    keep("pasted", null);
    main.ondrop = null;
    await translating(main);
    main.querySelector("textarea")?.focus();
  }

  const pasted = keptArea("pasted", { ...inLanguage(0), required: true });
  const chooser = make("input", { type: "file", onchange: guarded(() => open(chooser.files[0])) });
  main.ondragover = (event) => event.preventDefault();
  main.ondrop = (event) => event.dataTransfer.files.length && guarded(() => open(event.dataTransfer.files[0]))(event);
  return [
    form("Translate", () => open(new File([pasted.value], "text.txt")), field("Paste a text", pasted)),
    make("p", {}, field("Or drop a document here, or choose one", chooser)),
    make("p", { className: "note" }, "Word, XLIFF, PO, HTML, Markdown, SRT, TXT"),
  ];
}

function desk(main, { id, name, content, pieces }) {
  const rows = [];
  const progress = make("span", { className: "note" });
  let taught = 0; // confirmations so far; an output from before the last one is stale
  let working = Promise.resolve();

  // One job at a time, so that an older answer never replaces a newer one.
  function refresh(some) {
    const job = async () => {
      for (const markup of [false, true]) {
        const due = (row) => row.markup === markup && row.fresh !== taught;
        for (let batch; (batch = some.filter(due).slice(0, AT_ONCE)).length; ) {
          const asked = taught;
          const texts = batch.map((row) => row.source);
          const { translations, details } = await call("POST", "/v1/translate", { texts, markup });
          batch.forEach((row, at) => row.offer(translations[at], details[at], asked));
        }
      }
    };
    return (working = working.catch(() => {}).then(job));
  }

  const ahead = (row) => refresh(rows.slice(row.index, row.index + AHEAD)).catch((e) => say(e.message, true));
  const count = () => {
    progress.textContent = t("{} of {} confirmed", rows.filter((row) => row.confirmed).length, rows.length);
  };
  const events = {
    reached: ahead,
    changed: count,
    confirmed(row, stays) {
      taught += 1;
      const next = rows[row.index + 1];
      if (next && !stays) next.area.focus();
      if (next) ahead(next);
    },
  };
  const parts = pieces.map((piece) =>
    piece.parts.map((text, at) => {
      if (at % 2 === 0) return text;
      rows.push(new Sentence(`${id}-${rows.length}`, rows.length, text, piece.markup, events));
      return rows.at(-1);
    }),
  );
  const seen = new IntersectionObserver((entries) => {
    const shown = entries.filter((entry) => entry.isIntersecting).map((entry) => entry.target.row);
    refresh(shown).catch((error) => say(error.message, true));
  });
  rows.forEach((row) => seen.observe(row.element));
  count();

  async function download() {
    say(t("Translating the remaining sentences…"));
    await refresh(rows.filter((row) => row.untouched));
    const written = (part) => (typeof part === "string" ? part : part.area.value);
    const translations = JSON.stringify(parts.map((piece) => piece.map(written).join("")));
    const answer = await request("POST", "/v1/documents/write", upload(new File([content], name), { translations }));
    make("a", { href: URL.createObjectURL(await answer.blob()), download: name }).click();
    return t("Downloaded, with {} sentences that are not confirmed.", rows.filter((row) => !row.confirmed).length);
  }

  async function close() {
    const typed = rows.filter((row) => !row.untouched && !row.confirmed).length;
    if (!confirm(t("Close this document? {} typed sentences are not confirmed, and will be lost.", typed))) return;
    await keepDocument(undefined);
    drop(id);
    await translating(main);
  }

  return [
    make("div", { className: "actions" }, make("h2", {}, name), progress, button("Download", download), button("Close", close)),
    make("p", { className: "note" }, t("Enter confirms. Shift+Enter starts a line. Ctrl+Enter takes the completion.")),
    make("ol", {}, ...rows.map((row) => row.element)),
  ];
}
