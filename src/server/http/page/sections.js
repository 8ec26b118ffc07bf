// The clients and the recent changes.

import { badge, count, element, show, table, time } from "./dom.js";

/**
 * @typedef {{addressCount: number, addresses: {address: string, connections: number, tlsConnections: number,
 *   watches: number, software: {language: string, version: string}[], lookupsPerSecond: number, slowed: boolean}[],
 *   missingTopics: {topic: string, count: number, lastCaller: string, mainCaller: ?string}[],
 *   unauthorized: {address: string, code: number, cause: string, count: number}[]}} Clients
 * @typedef {{changes: {unixMillis: number, kind: string, isFault: boolean, message: string}[]}} Changes
 */

const ADDRESSES_SHOWN = 50;

/** @type {Record<string, import("./dom.js").Tone | undefined>} */
const CHANGE_TONES = {
  joined: "good",
  undrained: "good",
  drained: "warn",
  election: "warn",
  topicReturned: "warn",
  outranked: "warn",
  disconnected: "warn",
  heardAgain: "good",
  nameClash: "bad",
  hidden: "bad",
  refused: "bad",
  expired: "bad",
  drainUndone: "bad",
};

/** @param {Node} content */
function scrolling(content) {
  return element("div", "scrolls", content);
}

/** @param {Clients} clients */
export function showClients({ addressCount, addresses, missingTopics, unauthorized }) {
  const rows = addresses
    .slice(0, ADDRESSES_SHOWN)
    .map((one) => [
      one.address,
      one.slowed
        ? badge("warn", `${one.lookupsPerSecond.toLocaleString()}, slowed`)
        : one.lookupsPerSecond.toLocaleString(),
      `${one.connections}${one.tlsConnections > 0 ? ` (${one.tlsConnections} TLS)` : ""}` +
        (one.watches > 0 ? ", watching" : ""),
      one.software.map(({ language, version }) => `${language} ${version}`.trim()).join(", "),
    ]);
  const missing = missingTopics.map((one) => [
    one.topic,
    one.count.toLocaleString(),
    one.mainCaller ?? one.lastCaller,
  ]);
  const refused = unauthorized.map((one) => [
    one.address,
    `${count(one.count, "request")} of code ${one.code}`,
    one.cause,
  ]);
  show(
    "clients",
    element("h2", "", "Clients"),
    ...(rows.length < addressCount
      ? [element("p", "quiet", `The busiest ${rows.length} of ${addressCount.toLocaleString()}`)]
      : []),
    scrolling(
      table(["Address", "Look-ups a second", "Connections", "Software"], rows, "Nobody is connected."),
    ),
    ...(missing.length > 0
      ? [scrolling(table(["Asked for in vain", "Times", "Mostly by"], missing, ""))]
      : []),
    ...(refused.length > 0 ? [scrolling(table(["Without credentials", "Sent", "Cause"], refused, ""))] : []),
  );
}

/** @param {Changes} journal */
export function showChanges({ changes }) {
  const rows = changes.map(({ unixMillis, kind, isFault, message }) => {
    const words = kind.replace(/[A-Z]/g, (capital) => ` ${capital.toLowerCase()}`);
    const departure = isFault ? badge("bad", "lost") : badge("quiet", "stopped");
    return [
      time(unixMillis),
      kind === "left" ? departure : badge(CHANGE_TONES[kind] ?? "quiet", words),
      message,
    ];
  });
  show("changes", table(["Time", "Change", "Cause"], rows, "Nothing has changed since the start."));
}
