/* exported byId, element, elided, link, swatch, grouped, bytes, percent, shortName, isDark, toggle */
// Names reach the page only as text nodes and attribute values, never as markup.

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @param {string} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

/**
 * A name that loses its middle where room is short, since its end is the part that differs.
 * @param {string} name
 */
function elided(name) {
  const cut = Math.max(name.length - 24, 0);
  const made = element("span", "elided", element("span", "", name.slice(0, cut)), element("span", "", name.slice(cut)));
  return Object.assign(made, { title: name });
}

/**
 * A button that looks like a link.
 * @param {string} text
 * @param {() => void} onclick
 */
function link(text, onclick, title = text) {
  return Object.assign(element("button", "link", Object.assign(elided(text), { title })), { onclick });
}

/** @param {string} colour */
function swatch(colour) {
  const made = element("span", "swatch");
  made.style.background = colour;
  return made;
}

/**
 * Sets whether a button is pressed, or flips it, and returns the new state.
 * @param {string} id
 */
function toggle(id, isOn = byId(id).getAttribute("aria-pressed") !== "true") {
  byId(id).setAttribute("aria-pressed", String(isOn));
  return isOn;
}

const grouped = new Intl.NumberFormat("en").format;

/** @param {number} size */
function bytes(size) {
  const power = [3, 2, 1].find((power) => size >= 1024 ** power) || 0;
  return `${Number((size / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

/**
 * @param {number} part
 * @param {number} whole
 */
function percent(part, whole) {
  return `${((100 * part) / (whole || 1)).toFixed(1)}%`;
}

/**
 * A name with only the last two steps of its path, for where room is short.
 * @param {string} name
 */
function shortName(name) {
  if (/^(anon\.|\.rodata)/.test(name)) return "a constant";
  if (name.startsWith("task ")) return `task ${name.split("::").pop()}`;
  let plain = name.replace(/^<[&]*(?:\w+::)*(\w+).*>::(?=[\w{])/, "$1::");
  for (let last = ""; last !== plain; ) [last, plain] = [plain, plain.replace(/(?:::)?<[^<>]*>/g, "")];
  const steps = plain.replace(/(.)\(.*/, "$1").replace(/::\{+closure[^:]*/g, "{…}").split("::");
  return steps.slice(-2).join("::") || name;
}

function isDark() {
  return document.documentElement.classList.contains("dark");
}
