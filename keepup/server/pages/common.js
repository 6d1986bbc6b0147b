// What every view uses. Text reaches the page only as text nodes.
import { FRENCH } from "./french.js";

export const session = { me: null, stream: null };
export const language = localStorage.language ?? (navigator.language.startsWith("fr") ? "fr" : "en");
const ROLES = ["reader", "translator", "admin"];

export const may = (role) => ROLES.indexOf(session.stream.role) >= ROLES.indexOf(role);

// A phrase in the page's language, with its {} filled in order.
export function t(phrase, ...values) {
  const own = language === "fr" ? (FRENCH[phrase] ?? phrase) : phrase;
  return own.replaceAll("{}", () => values.shift().toLocaleString(language));
}

export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

// Side 0 is the source, and 1 the target.
export const inLanguage = (side) => ({ lang: session.stream.pair.split("-")[side], dir: "auto" });
export const field = (label, input) => make("label", {}, t(label), input);

export function say(text, failed = false) {
  const message = document.querySelector("#message");
  Object.assign(message, { textContent: text, className: failed ? "failed" : "" });
}

// `body` is an object for JSON, or a FormData.
export async function request(method, path, body, headers = {}) {
  const isForm = body instanceof FormData;
  const stream = session.stream ? { "Keepup-Stream": session.stream.stream } : {};
  const options = { method, headers: { ...stream, ...headers } };
  if (body) options.body = isForm ? body : JSON.stringify(body);
  const response = await fetch(path, options).catch(() => {
    throw new Error(t("The server does not answer."));
  });
  if (response.ok) return response;
  if (response.status === 401) throw new Error(t("You are signed out. Reload the page to sign in."));
  const { error } = await response.json().catch(() => ({}));
  throw new Error(t("The server refused: {}", error ?? response.status));
}

export async function call(...asked) {
  const response = await request(...asked);
  return response.status === 204 ? null : response.json();
}

export function upload(file, fields = {}) {
  const form = new FormData();
  for (const [name, value] of Object.entries({ file, ...fields })) form.append(name, value);
  return form;
}

// Runs an action, once at a time, and says what it returns or why it failed.
export function guarded(action) {
  let busy = false;
  return async (event) => {
    event?.preventDefault();
    if (busy) return;
    busy = true;
    try {
      const said = await action();
      if (said) say(said);
    } catch (error) {
      say(error.message, true);
    }
    busy = false;
  };
}

export const button = (label, action) => make("button", { type: "button", onclick: guarded(action) }, t(label));

export function form(label, action, ...fields) {
  return make("form", { onsubmit: guarded(action) }, ...fields, make("button", {}, t(label)));
}
