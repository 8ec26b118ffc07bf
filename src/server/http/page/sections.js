// The Controller, the clients and the recent changes.

import { badge, byName, count, element, lines, show, table, time } from "./dom.js";

/**
 * @typedef {{id: string, leader: ?string, term: number, stopped: boolean, groupsWithoutMaster: string[],
 *   nodes: {id: string, address: string, role: string, problem: ?string}[]}} Controller
 * @typedef {{name: string, master: ?number, masterEpoch: number,
 *   replicas: {id: number, address: string, inSync: boolean}[]}} ControllerGroup
 * @typedef {{addressCount: number, addresses: {address: string, connections: number, tlsConnections: number,
 *   watches: number, software: {language: string, version: string}[], lookupsPerSecond: number, slowed: boolean}[],
 *   missingTopics: {topic: string, count: number, lastCaller: string}[],
 *   unauthorized: {address: string, code: number, cause: string, count: number}[]}} Clients
 * @typedef {{changes: {unixMillis: number, kind: string, message: string}[]}} Changes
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
  nameClash: "warn",
  expired: "bad",
  drainUndone: "bad",
};

/** @param {Node} content */
function scrolling(content) {
  return element("div", "scrolls", content);
}

/**
 * @param {Controller | undefined} controller
 * @param {ControllerGroup[]} groups
 */
export function showController(controller, groups) {
  if (!controller) return show("controller");
  const { id, leader, term, stopped, nodes, groupsWithoutMaster } = controller;
  const state =
    leader === null ? badge("bad", "no leader") : badge("good", `led by ${leader} in term ${term}`);
  const nodeRows = nodes.map((node) => [
    node.id === id ? `${id} (this one)` : node.id,
    node.problem ? element("span", "warn", node.problem) : node.role,
    node.address,
  ]);
  /** @param {ControllerGroup} group */
  const rank = (group) =>
    groupsWithoutMaster.includes(group.name)
      ? 0
      : Math.min(2, group.replicas.filter((one) => one.inSync).length);
  const sorted = groups.toSorted((a, b) => rank(a) - rank(b) || byName(a.name, b.name));
  const groupRows = sorted.map(({ name, master, masterEpoch, replicas }) => {
    /** @param {boolean} inSync */
    const addresses = (inSync) => replicas.filter((one) => one.inSync === inSync).map((one) => one.address);
    const address = groupsWithoutMaster.includes(name)
      ? null
      : replicas.find((one) => one.id === master)?.address;
    const others = addresses(false);
    return [
      name,
      address ?? badge("bad", "no master"),
      String(masterEpoch),
      lines(...addresses(true)),
      others.length > 0 ? lines(...others) : "–",
    ];
  });
  show(
    "controller",
    element("h2", "", "Controller ", stopped ? badge("bad", "stopped") : state),
    table(["Node", "State", "Address"], nodeRows, ""),
    scrolling(
      table(["Group", "Master", "Epoch", "In sync", "Not in sync"], groupRows, "It has no broker groups."),
    ),
  );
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
  const missing = missingTopics.map((one) => [one.topic, one.count.toLocaleString(), one.lastCaller]);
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
    ...(missing.length > 0 ? [scrolling(table(["Asked for in vain", "Times", "Last by"], missing, ""))] : []),
    ...(refused.length > 0 ? [scrolling(table(["Without credentials", "Sent", "Cause"], refused, ""))] : []),
  );
}

/** @param {Changes} journal */
export function showChanges({ changes }) {
  const rows = changes.map(({ unixMillis, kind, message }) => {
    const words = kind.replace(/[A-Z]/g, (capital) => ` ${capital.toLowerCase()}`);
    return [time(unixMillis), badge(CHANGE_TONES[kind] ?? "quiet", words), message];
  });
  show("changes", table(["Time", "Change", "Cause"], rows, "Nothing has changed since the start."));
}
