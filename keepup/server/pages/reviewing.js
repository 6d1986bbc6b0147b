// The memory: searching, correcting, retracting, erasing and importing.
import { button, call, field, form, inLanguage, language, make, may, session, t, upload } from "./common.js";
import { keep, keptArea } from "./drafts.js";

const PAGE = 50; // pairs

export async function corrections(main) {
  const list = make("div");
  main.append(make("h2", {}, t("My corrections")), list);
  await search(list, { author: session.me.name ?? "", live: true });
}

export async function memory(main) {
  const list = make("div");
  const inputs = { text: "search", author: "text", from: "date", until: "date" };
  for (const [name, type] of Object.entries(inputs)) inputs[name] = make("input", { type });
  const filters = () => Object.fromEntries(Object.entries(inputs).map(([name, input]) => [name, input.value]));
  const labels = ["Text", "Author", "From", "Until"];
  const fields = Object.values(inputs).map((input, at) => field(labels[at], input));
  const again = () => search(list, filters());
  const searching = form("Search", again, ...fields);
  main.append(make("h2", {}, t("Memory")), searching, list);
  if (may("admin")) {
    const ofAuthor = async () => {
      const { author, from, until } = filters();
      if (!author) throw new Error(t("Name an author first."));
      const said = await undo("retract", { author, from: from || null, until: until || null });
      await again();
      return said;
    };
    searching.append(button("Retract this author's work", ofAuthor));
    list.before(importing(again));
  }
  await again();
}

function importing(then) {
  const file = make("input", { type: "file", required: true });
  const send = async () => {
    const { imported, read } = await call("POST", "/v1/import", upload(file.files[0]));
    await then();
    return t("Imported {} of the file's {} pairs.", imported, read);
  };
  return make("details", {}, make("summary", {}, t("Import a file")), form("Import", send, field("TMX, XLIFF or a table", file)));
}

async function search(list, filters, skip = 0) {
  const given = Object.entries({ ...filters, skip, limit: PAGE }).filter(([, value]) => value);
  const { pairs } = await call("GET", `/v1/find?${new URLSearchParams(given)}`);
  const more = button("More", async () => {
    await search(list, filters, list.querySelectorAll(".row").length);
    more.remove();
  });
  if (!skip) list.replaceChildren(pairs.length ? "" : t("Nothing was found."));
  list.append(make("ul", {}, ...pairs.map(row)), pairs.length === PAGE ? more : "");
}

function row({ id, source, target, author, time }) {
  const draft = `pair ${id}`;
  const area = keptArea(draft, { ...inLanguage(1), value: target, rows: 1, ariaLabel: t("Translation") });
  const save = async () => {
    const sent = area.value;
    await call("POST", "/v1/edits", { edits: [{ id, source, target: sent }] }).catch((error) => {
      throw new Error(`${t("Not saved. Your text is kept here: confirm it again.")} ${error.message}`);
    });
    if (area.value === sent) keep(draft, null);
    return t("Saved.");
  };
  const remove = (verb) => async () => {
    const said = await undo(verb, { ids: [id] });
    if (said) {
      keep(draft, null);
      element.remove();
    }
    return said;
  };
  const actions = [button("Save", save)];
  if (may("admin") || author === session.me.name) actions.push(button("Take back", remove("retract")));
  if (may("admin")) actions.push(button("Erase", remove("erase")));
  const about = make("small", {}, [author, new Date(time).toLocaleString(language)].filter(Boolean).join(" · "));
  const left = make("div", {}, make("p", inLanguage(0), source), about);
  const right = make("div", {}, area, make("div", { className: "actions" }, ...actions));
  const element = make("li", { className: "row" }, left, right);
  return element;
}

// Shows what would be done, and asks. Gives nothing if she declines.
async function undo(verb, which) {
  const plan = await call("POST", `/v1/${verb}`, { ...which, preview: true });
  const lines = [t(verb === "erase" ? "Erase {} pairs for good?" : "Take back {} pairs?", plan.count)];
  lines.push(...plan.pairs.slice(0, 5).map(({ source }) => `• ${source.slice(0, 80)}`));
  if (plan.weights !== null) lines.push(t("The model returns to version {}, and learns up to {} pairs again.", plan.weights, plan.learned_again));
  if (plan.same_text.length) lines.push(t("The same text is also stored under other ids, and stays."));
  if (verb === "erase") lines.push(t("Backups, exports and the original files are not reached."));
  if (!confirm(lines.join("\n"))) return "";
  await call("POST", `/v1/${verb}`, which);
  return t(verb === "erase" ? "It is no longer served, and is being removed from the files." : "Taken back.");
}
