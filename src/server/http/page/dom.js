// Building and updating the page. Names come from the network, so they only ever become text nodes.

/**
 * @typedef {string | Node} Content
 * @typedef {"good" | "warn" | "bad" | "quiet"} Tone
 */

const TIMEOUT_MILLIS = 10_000;
const GROUPS_SHOWN = 200;

/** Puts `c2` before `c10`. */
export const byName = new Intl.Collator("en", { numeric: true }).compare;

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLInputElement} */ (document.getElementById(id));
}

/**
 * @param {string} tag
 * @param {string} className
 * @param {Content[]} children
 */
export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

/**
 * @param {Tone} tone
 * @param {string} text
 */
export function badge(tone, text) {
  return element("span", `badge ${tone}`, text);
}

/**
 * @param {string} target
 * @param {string} text
 */
export function link(target, text) {
  const node = element("a", "", text);
  node.setAttribute("href", target);
  return node;
}

/** @param {Content[]} parts */
export function lines(...parts) {
  return element("div", "", ...parts.map((part) => element("div", "", part)));
}

/**
 * Each cell has its column's title, which a narrow screen shows beside it.
 * @param {string[]} titles
 * @param {Content[][]} rows
 * @param {string} ifEmpty
 */
export function table(titles, rows, ifEmpty) {
  if (rows.length === 0) return element("p", "quiet", ifEmpty);
  /** @type {(content: Content, column: number) => Node} */
  const cell = (content, column) => {
    const node = element("td", "", content);
    node.dataset.title = titles[column];
    return node;
  };
  const head = element("tr", "", ...titles.map((title) => element("th", "", title)));
  const body = element("tbody", "", ...rows.map((cells) => element("tr", "", ...cells.map(cell))));
  return element("table", "", element("thead", "", head), body);
}

/**
 * Changes only what differs, so that a refresh leaves the reader's selection alone.
 * @param {Node} parent
 * @param {Node[]} fresh
 */
function patch(parent, fresh) {
  const old = [...parent.childNodes];
  fresh.forEach((node, index) => {
    const present = old[index];
    if (!present) parent.appendChild(node);
    else if (!present.cloneNode().isEqualNode(node.cloneNode())) present.replaceWith(node);
    else if (!present.isEqualNode(node)) patch(present, [...node.childNodes]);
  });
  old.slice(fresh.length).forEach((node) => node.remove());
}

/**
 * @param {string} id
 * @param {Content[]} children
 */
export function show(id, ...children) {
  patch(byId(id), [...element("div", "", ...children).childNodes]);
}

/**
 * Shows the groups that match the search box `${id}-filter`, and their number.
 * @template Group
 * @param {string} id
 * @param {Group[]} groups
 * @param {{titles: string[], ifEmpty: string, words: (group: Group) => string[], row: (group: Group) => Content[]}} form
 */
export function showMatching(id, groups, { titles, ifEmpty, words, row }) {
  const wanted = byId(`${id}-filter`).value.trim().toLowerCase();
  const matching = groups.filter((group) => words(group).some((word) => word.toLowerCase().includes(wanted)));
  const rows = matching.slice(0, GROUPS_SHOWN).map(row);
  show(`${id}-count`, share(rows.length, matching.length, "group"));
  show(id, table(titles, rows, wanted ? "No group matches." : ifEmpty));
}

/**
 * A name such as `constructor` must not find what every object has.
 * @template T
 * @param {Record<string, T>} record
 * @param {string} name
 */
export function own(record, name) {
  return Object.hasOwn(record, name) ? record[name] : undefined;
}

/**
 * @param {string} path
 * @param {Record<string, string>} [parameters]
 * @returns {Promise<unknown>}
 */
export async function get(path, parameters) {
  const url = `api/v1/${path}?${new URLSearchParams(parameters)}`;
  const response = await fetch(url, { signal: AbortSignal.timeout(TIMEOUT_MILLIS) });
  return response.json();
}

/** @param {number} millis */
export function duration(millis) {
  const seconds = millis / 1000;
  if (seconds < 120) return `${Math.floor(seconds)} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  return seconds < 172_800 ? `${Math.floor(seconds / 3600)} h` : `${Math.floor(seconds / 86_400)} days`;
}

/** @param {number} unixMillis */
export function time(unixMillis) {
  return new Date(unixMillis).toLocaleString();
}

/**
 * @param {number} number
 * @param {string} noun
 */
export function count(number, noun) {
  return `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;
}

/**
 * @param {number} shown
 * @param {number} total
 * @param {string} noun
 */
export function share(shown, total, noun) {
  return `${shown < total ? `First ${shown} of ` : ""}${count(total, noun)}`;
}
