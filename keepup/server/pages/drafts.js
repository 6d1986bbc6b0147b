// What is typed stays in this browser, for this key and stream, until it is saved or closed.
import { make, say, session, t } from "./common.js";

const own = (name) => JSON.stringify([session.me.name, session.stream.stream, name]);

// Written at each keystroke, and at once, so that no reload can come between.
export function keep(name, value) {
  try {
    if (value === null) localStorage.removeItem(own(name));
    else localStorage.setItem(own(name), JSON.stringify(value));
  } catch {
    say(t("This browser can keep no more drafts. Confirm your sentences before you leave."), true);
  }
}

export const kept = (name) => JSON.parse(localStorage.getItem(own(name)));

export function drop(prefix) {
  const start = own(prefix).slice(0, -2);
  for (const key of Object.keys(localStorage)) if (key.startsWith(start)) localStorage.removeItem(key);
}

export function keptArea(name, properties) {
  const area = make("textarea", properties);
  area.value = kept(name) ?? area.value;
  area.addEventListener("input", () => keep(name, area.value));
  return area;
}

// The open document is too large for localStorage.
async function stored(mode, use) {
  const done = (asked) =>
    new Promise((resolve, reject) => {
      asked.onsuccess = asked.oncomplete = () => resolve(asked.result);
      asked.onerror = asked.onabort = () => reject(asked.error);
    });
  const opening = indexedDB.open("keepup");
  opening.onupgradeneeded = () => opening.result.createObjectStore("documents");
  const transaction = (await done(opening)).transaction("documents", mode);
  const asked = use(transaction.objectStore("documents"));
  await done(transaction);
  return asked.result;
}

export const keptDocument = () => stored("readonly", (store) => store.get(own("document")));
export const keepDocument = (value) => stored("readwrite", (store) => store.put(value, own("document")));
