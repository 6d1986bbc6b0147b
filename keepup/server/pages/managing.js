// The glossary, the versions, the authors and the keys.
import { button, call, field, form, inLanguage, language, make, may, request, session, t } from "./common.js";

const MOST_TERMS = 200; // that are listed at once
const item = (text, ...actions) =>
  make("li", { className: "row" }, make("p", {}, text), make("div", { className: "actions" }, ...actions));

export async function glossary(main) {
  const [source, target] = [0, 1].map((side) => make("input", { ...inLanguage(side), required: !side }));
  const [filter, list] = [make("input", { type: "search" }), make("ul")];
  let terms = [];

  function show() {
    const lines = terms.map((term) => [term, `${term.source} → ${[term.target].flat().join(" | ")}`]);
    const found = lines.filter(([, line]) => line.toLowerCase().includes(filter.value.toLowerCase()));
    const remove = (term) => () => change("DELETE", `/${encodeURIComponent(term.source)}`);
    const row = ([term, line]) => item(line, may("translator") && button("Remove", remove(term)));
    const rest = found.length > MOST_TERMS ? [item(t("{} more: search to see them.", found.length - MOST_TERMS))] : [];
    list.replaceChildren(...found.slice(0, MOST_TERMS).map(row), ...rest);
  }

  async function change(method, path, body) {
    if (method) await call(method, `/v1/glossary${path}`, body);
    ({ terms } = await call("GET", "/v1/glossary"));
    show();
    return t("The glossary has {} terms.", terms.length);
  }

  const add = () => change("POST", "", { terms: [{ source: source.value, target: target.value || null }] });
  filter.oninput = show;
  main.append(make("h2", {}, t("Glossary")));
  if (may("translator")) main.append(form("Add", add, field("Term", source), field("Its translation; none keeps it as it is", target)));
  main.append(field("Search", filter), list);
  await change();
}

export async function versions(main) {
  const [status, { history }] = await Promise.all(["status", "history"].map((name) => call("GET", `/v1/${name}`)));
  const rollBack = (to) => async () => {
    if (!confirm(t("Return to version {}? Every correction since then is set aside.", to))) return "";
    await call("POST", "/v1/rollback", { to });
    await versions(main);
    return t("Version {} serves again.", to);
  };
  const version = (number) =>
    number === status.version
      ? item(t("Version {}, which is serving", number))
      : item(t("Version {}", number), may("admin") && button("Roll back to this", rollBack(number)));
  const event = ({ wall_time, kind, version, by, reason }) =>
    item([new Date(wall_time).toLocaleString(language), t(kind).replace("_", " "), t("Version {}", version), by].filter(Boolean).join(" · "), make("small", { lang: "en" }, reason));
  const backUp = async () => t("Copied on the server, to {}.", (await call("POST", "/v1/backup", {})).folder);
  main.replaceChildren(
    make("h2", {}, t("Versions")),
    make("p", {}, t("{} pairs are in the memory. {} wait to be learned.", status.pairs, status.segments - status.learned)),
    may("admin") ? button("Make a backup", backUp) : "",
    make("ul", {}, ...status.kept_versions.toReversed().map(version)),
    make("h2", {}, t("History")),
    make("ul", {}, ...history.slice(-100).reverse().map(event)),
  );
}

export async function authors(main) {
  const row = ({ author, sentences, words, words_saved }) =>
    item(author, t("{} sentences, {} words, {} words saved", sentences, words, words_saved));
  const method = t("A word is saved when one fewer had to be edited than with the frozen model.");
  const rows = (await call("GET", "/v1/authors")).authors.map(row);
  main.append(make("h2", {}, t("Authors")), make("p", { className: "note" }, method), make("ul", {}, ...rows));
}

export async function keys(main) {
  const name = make("input", { required: true });
  const role = make("select", {}, ...["translator", "reader", "admin"].map((each) => new Option(t(each), each)));
  const own = session.me.streams.filter((each) => each.role === "admin");
  const option = (each) => new Option(each.stream, each.stream, false, each === session.stream);
  const streams = make("select", { multiple: true, required: true, size: own.length }, ...own.map(option));
  const [secret, list] = [make("pre"), make("ul")];

  async function show() {
    const revoke = (key) => async () => {
      if (!confirm(t("Revoke the key of {}?", key.name))) return "";
      await call("DELETE", `/v1/keys/${encodeURIComponent(key.name)}`);
      await show();
      return t("Revoked.");
    };
    const row = (key) => item(`${key.name} · ${t(key.role)} · ${key.streams.join(", ")}`, button("Revoke", revoke(key)));
    list.replaceChildren(...(await call("GET", "/v1/keys")).keys.map(row));
  }

  async function add() {
    const chosen = [...streams.selectedOptions].map(({ value }) => value);
    const { key } = await call("POST", "/v1/keys", { name: name.value, role: role.value, streams: chosen });
    secret.textContent = key;
    if (!session.me.signed_in) await request("POST", "/sign-in", { token: key }); // the first key closes the server
    session.me.signed_in = true;
    await show();
    return t("Copy this key now. It can't be shown again.");
  }

  const fields = [field("Name", name), field("Role", role), field("Streams", streams)];
  main.append(make("h2", {}, t("Keys")), form("Make a key", add, ...fields), secret, list);
  await show();
}
