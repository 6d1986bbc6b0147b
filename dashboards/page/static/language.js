// The page's language, which it shares with a server's other pages.
"use strict";

const language = localStorage.language ?? (navigator.language.startsWith("fr") ? "fr" : "en");

// A phrase in that language, with its {} filled in order.
function t(phrase, ...values) {
  const own = language === "fr" && Object.hasOwn(FRENCH, phrase) ? FRENCH[phrase] : phrase;
  return own.replaceAll("{}", () => values.shift().toLocaleString(language));
}

document.documentElement.lang = language;
for (const element of document.querySelectorAll("option, button, select, nav")) {
  if (element.ariaLabel) element.ariaLabel = t(element.ariaLabel);
  if (element.matches("option, button")) element.textContent = t(element.textContent);
}
const [otherName, other] = language === "fr" ? ["English", "en"] : ["Français", "fr"];
Object.assign(document.querySelector("#language"), { textContent: otherName, lang: other }).onclick = () => {
  localStorage.language = other;
  location.reload();
};
