// The broker groups, those with a problem first.

import { badge, byName, duration, element, own, showMatching, time } from "./dom.js";
import { badges, rank, statesByGroup } from "./problems.js";

/**
 * @typedef {{id: number, address: string, role: keyof ROLES, condition: string, heartbeatAgeMillis: ?number,
 *   heartbeatTimeoutMillis: ?number}} Broker
 * @typedef {{name: string, clusters: string[], zone: ?string, brokers: Broker[]}} Group
 * @typedef {{groups: Group[], problems: import("./problems.js").Problem[],
 *   drains: Record<string, "held" | "wiped">,
 *   drainChanges: Record<string, {by: ?string, unixMillis: ?number}>,
 *   lostGroups: Record<string, {address: string, unixMillis: number, reason: string}>}} Fleet
 */

const ROLES = { master: "master", actingMaster: "acting master", slave: "slave" };

/**
 * @param {Broker} broker
 * @param {number} staleMillis
 */
function isLate({ heartbeatAgeMillis: age, heartbeatTimeoutMillis: timeout }, staleMillis) {
  return age !== null && timeout !== null && age + staleMillis > timeout / 2;
}

/**
 * A drain is no problem, since someone wanted it, but it shows like one.
 * @param {string} name
 * @param {import("./problems.js").State[]} faults
 * @param {Fleet} fleet
 */
function statesOf(name, faults, { drains, drainChanges, lostGroups }) {
  const [loss, drain, change] = [own(lostGroups, name), own(drains, name), own(drainChanges, name)];
  const states = [...faults];
  if (loss && states[0]) states[0] = { ...states[0], detail: `${time(loss.unixMillis)}: ${loss.reason}` };
  if (drain === "held") {
    const detail = change?.unixMillis ? `by ${change.by}, ${time(change.unixMillis)}` : undefined;
    states.push({ tone: "warn", state: "drained, held", detail });
  } else if (drain) {
    states.push({ tone: "warn", state: "drained" });
  }
  return states;
}

/**
 * Also those that are lost or refused, or drained while they are down.
 * @param {Fleet} fleet
 */
export function assess(fleet) {
  const groups = new Map(fleet.groups.map((group) => [group.name, group]));
  const faults = statesByGroup(fleet.problems);
  for (const name of [...faults.keys(), ...Object.keys(fleet.drains)]) {
    if (!groups.has(name)) groups.set(name, { name, clusters: [], zone: null, brokers: [] });
  }
  /** @param {{name: string, states: unknown[]}} group */
  const urgency = ({ name, states }) => rank(faults.get(name)?.[0].tone) + (states.length > 0 ? 0 : 1);
  return [...groups.values()]
    .map((group) => ({ ...group, cluster: group.clusters.join(", ") }))
    .map((group) => ({ ...group, states: statesOf(group.name, faults.get(group.name) ?? [], fleet) }))
    .map((group) => ({ ...group, lastAddress: own(fleet.lostGroups, group.name)?.address ?? "" }))
    .sort((a, b) => urgency(a) - urgency(b) || byName(a.cluster, b.cluster) || byName(a.name, b.name));
}

/**
 * @param {Broker} broker
 * @param {number} staleMillis
 */
function member(broker, staleMillis) {
  const age = broker.heartbeatAgeMillis;
  const heard = age === null ? "not registered here" : `heard ${duration(age + staleMillis)} ago`;
  const role = element("span", "quiet", `${ROLES[broker.role]} ${broker.id}`);
  return element(
    "div",
    "member",
    role,
    " ",
    element("span", "", broker.address),
    " ",
    element("span", isLate(broker, staleMillis) ? "warn" : "quiet", heard),
    broker.condition === "healthy" ? "" : element("span", "warn", `, ${broker.condition}`),
  );
}

/**
 * @param {ReturnType<assess>} groups
 * @param {number} staleMillis The time since the server's last answer.
 */
export function showGroups(groups, staleMillis) {
  showMatching("brokers", groups, {
    titles: ["Group", "State", "Cluster", "Brokers"],
    ifEmpty: "No broker has registered.",
    words: ({ name, cluster, brokers, lastAddress }) => [
      name,
      cluster,
      lastAddress,
      ...brokers.map((broker) => broker.address),
    ],
    row: ({ name, cluster, zone, brokers, states, lastAddress }) => {
      const absent = lastAddress ? `last at ${lastAddress}` : "not registered";
      return [
        name,
        states.length > 0 ? badges(states) : badge("good", "in service"),
        [cluster || "–", zone].filter(Boolean).join(", zone "),
        brokers.length > 0
          ? element("div", "", ...brokers.map((broker) => member(broker, staleMillis)))
          : absent,
      ];
    },
  });
}
