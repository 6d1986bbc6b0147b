// One sentence of a document: its source, its target, and what the translator should know.
import { call, inLanguage, make, may, say, t } from "./common.js";
import { keep, kept } from "./drafts.js";

const PAUSE = 400; // milliseconds without a keystroke, after which a completion is asked for

export class Sentence {
  constructor(id, index, source, markup, events) {
    Object.assign(this, { id, index, source, markup, events, fresh: -1, saving: Promise.resolve() });
    // `shown` is the machine's output, `typed` is null until she types, and `saved` is what she confirmed.
    this.draft = kept(id) ?? { shown: "", typed: null, saved: null };
    this.area = make("textarea", { ...inLanguage(1), rows: 1, ariaLabel: t("Translation {}", index + 1) });
    this.area.value = this.draft.typed ?? this.draft.shown;
    this.area.oninput = () => this.type();
    this.area.onfocus = () => events.reached(this);
    this.area.onkeydown = (event) => this.press(event);
    this.completion = make("button", { type: "button", className: "completion", hidden: true });
    this.completion.onclick = () => this.complete();
    this.state = make("small");
    this.notes = make("div", { id: `notes-${index}` });
    this.matches = make("div", { className: "matches" });
    this.area.setAttribute("aria-describedby", this.notes.id);
    const confirm = make("button", { type: "button", onclick: () => this.confirm() }, t("Confirm"));
    const actions = make("div", { className: "actions" }, confirm, this.state, this.completion);
    const left = make("div", {}, make("p", inLanguage(0), source), this.matches);
    this.element = make("li", { className: "row", row: this }, left, make("div", {}, this.area, this.notes, actions));
    this.showState();
  }

  get untouched() {
    return this.draft.typed === null;
  }

  get confirmed() {
    return this.draft.saved === this.area.value;
  }

  note(change) {
    keep(this.id, Object.assign(this.draft, change));
    this.showState();
    this.events.changed();
  }

  showState() {
    const state = this.confirmed ? "confirmed" : this.untouched ? "machine" : "typed";
    this.element.dataset.state = state;
    this.state.textContent = t({ confirmed: "Confirmed", machine: "Machine draft", typed: "Not confirmed" }[state]);
  }

  // The machine never writes over what she typed.
  offer(output, { warnings, terms, matches }, fresh) {
    this.fresh = fresh;
    if (this.untouched && output !== this.area.value) {
      this.area.value = output;
      this.note({ shown: output });
    }
    const term = ({ source, target }) => make("p", { className: "note" }, t("Glossary: {} → {}", source, target));
    const warning = ({ text }) => make("p", { className: "warning" }, t("Check this sentence: {}", text));
    this.notes.replaceChildren(...(this.untouched ? warnings.map(warning) : []), ...terms.map(term));
    this.matches.replaceChildren(...matches.map((match) => matched(match, this.source)));
  }

  type() {
    this.note({ typed: this.area.value });
    this.completion.hidden = true;
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.suggest().catch(() => {}), PAUSE); // it is only a help
  }

  async suggest() {
    const prefix = this.area.value;
    if (!prefix.trim() || this.confirmed || this.area.selectionStart < prefix.length) return;
    const asked = { texts: [this.source], prefixes: [prefix], markup: this.markup };
    const [whole] = (await call("POST", "/v1/translate", asked)).translations;
    if (this.area.value !== prefix || this.confirmed || whole.length <= prefix.length) return;
    Object.assign(this.completion, { hidden: false, value: whole, textContent: `…${whole.slice(prefix.length)}` });
  }

  complete() {
    if (this.completion.hidden) return;
    this.area.value = this.completion.value;
    this.area.focus();
    this.note({ typed: this.area.value });
    this.completion.hidden = true;
  }

  press(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    if (event.ctrlKey || event.metaKey) this.complete();
    else if (!event.repeat) this.confirm();
  }

  // In order, and under one id, so that a second confirmation revises the first.
  confirm() {
    const target = this.area.value;
    if (!target.trim()) return say(t("Nothing was saved: the translation is empty."), true);
    this.note({ typed: target });
    this.completion.hidden = true;
    const edit = { id: this.id, source: this.source, target, shown: this.draft.shown };
    this.saving = this.saving.then(async () => {
      try {
        if (may("translator") && this.draft.saved !== target) await call("POST", "/v1/edits", { edits: [edit] });
      } catch (error) {
        return say(`${t("Not saved. Your text is kept here: confirm it again.")} ${error.message}`, true);
      }
      this.note({ saved: target });
      say(may("translator") ? t("Sentence {} is saved.", this.index + 1) : t("Kept here. Your key can't teach."));
      const stays = !this.confirmed || !this.element.contains(document.activeElement);
      this.events.confirmed(this, stays);
    });
  }
}

// A stored pair, with the words that the source in hand lacks marked.
function matched({ source, target, score }, ours) {
  const words = (text) => text.split(/([\p{L}\p{N}]+)/u);
  const known = new Set(words(ours.toLowerCase()));
  const parts = words(source).map((word, at) => (at % 2 && !known.has(word.toLowerCase()) ? make("mark", {}, word) : word));
  const percent = `${Math.round(100 * score)} % · `;
  return make("p", { className: "note" }, percent, make("span", inLanguage(0), ...parts), " → ", make("span", inLanguage(1), target));
}
