// The header, and the choice of a view.
import { button, call, guarded, language, make, may, say, session, t } from "./common.js";
import { authors, glossary, keys, versions } from "./managing.js";
import { corrections, memory } from "./reviewing.js";
import { translating } from "./translating.js";

const VIEWS = {
  translate: ["Translate", "reader", translating],
  corrections: ["My corrections", "translator", corrections],
  memory: ["Memory", "translator", memory],
  glossary: ["Glossary", "reader", glossary],
  versions: ["Versions", "translator", versions],
  authors: ["Authors", "admin", authors],
  keys: ["Keys", "admin", keys],
};

function remember(name, value) {
  localStorage[name] = value;
  location.reload();
}

function header(shown) {
  const { me, stream } = session;
  const link = ([name, [label]]) =>
    make("a", { href: `#${name}`, ariaCurrent: name === shown ? "page" : null }, t(label));
  const links = Object.entries(VIEWS).filter(([, [, role]]) => may(role)).map(link);
  if (may("translator")) links.push(make("a", { href: "/dashboard" }, t("Dashboard")));
  const option = (each) => new Option(`${each.stream} (${each.pair})`, each.stream, false, each === stream);
  const onchange = (event) => remember("stream", event.target.value);
  const other = language === "fr" ? ["English", "en"] : ["Français", "fr"];
  const leave = make("button", {}, t("Sign out {}", me.name ?? ""));
  return [
    make("h1", {}, "keepup"),
    make("nav", {}, ...links),
    make("select", { ariaLabel: t("Stream"), onchange }, ...me.streams.map(option)),
    Object.assign(button(other[0], () => remember("language", other[1])), { lang: other[1] }),
    ...(me.signed_in ? [make("form", { method: "post", action: "/sign-out" }, leave)] : []),
  ];
}

async function show() {
  const asked = location.hash.slice(1);
  const name = asked in VIEWS && may(VIEWS[asked][1]) ? asked : "translate";
  const main = make("main");
  document.title = `${t(VIEWS[name][0])} · keepup`;
  document.querySelector("header").replaceChildren(...header(name));
  document.querySelector("main").replaceWith(main);
  say("");
  await VIEWS[name][2](main);
}

document.documentElement.lang = language;
guarded(async () => {
  const me = await call("GET", "/v1/me");
  const stream = me.streams.find((each) => each.stream === localStorage.stream) ?? me.streams[0];
  Object.assign(session, { me, stream });
  window.onhashchange = () => guarded(show)();
  await show();
})();
