// The broker groups, those with a problem first.

import { badge, byId, byName, count, duration, element, lines, show, table, time } from "./dom.js";

/**
 * @typedef {{id: number, address: string, role: keyof ROLES, heartbeatAgeMillis: ?number,
 *   heartbeatTimeoutMillis: ?number}} Broker
 * @typedef {{name: string, clusters: string[], zone: ?string, brokers: Broker[]}} Group
 * @typedef {{groups: Group[], drains: Record<string, "held" | "wiped">,
 *   drainChanges: Record<string, {by: ?string, unixMillis: ?number}>,
 *   lostGroups: Record<string, {address: string, unixMillis: number, reason: string}>}} Fleet
 * @typedef {{tone: "bad" | "warn", state: string, detail?: string}} Problem
 */

const ROLES = { master: "master", actingMaster: "acting master", slave: "slave" };
const GROUPS_SHOWN = 200;

/**
 * A name such as `constructor` must not find what every object has.
 * @template T
 * @param {Record<string, T>} record
 * @param {string} name
 */
function own(record, name) {
  return Object.hasOwn(record, name) ? record[name] : undefined;
}

/**
 * @param {Broker} broker
 * @param {number} staleMillis
 */
function isLate({ heartbeatAgeMillis: age, heartbeatTimeoutMillis: timeout }, staleMillis = 0) {
  return age !== null && timeout !== null && age + staleMillis > timeout / 2;
}

/**
 * @param {Group} group
 * @param {Fleet} fleet
 */
function problemsOf({ name, brokers }, { drains, drainChanges, lostGroups }) {
  const [loss, drain, change] = [own(lostGroups, name), own(drains, name), own(drainChanges, name)];
  /** @type {Problem[]} */
  const problems = [];
  if (loss) {
    problems.push({ tone: "bad", state: "lost", detail: `${time(loss.unixMillis)}: ${loss.reason}` });
  } else if (brokers.length > 0 && !brokers.some((broker) => broker.role === "master")) {
    problems.push({ tone: "bad", state: "no master" });
  }
  if (brokers.some((broker) => isLate(broker))) problems.push({ tone: "warn", state: "heartbeat late" });
  if (drain === "held") {
    const detail = change?.unixMillis ? `by ${change.by}, ${time(change.unixMillis)}` : undefined;
    problems.push({ tone: "warn", state: "drained, held", detail });
  } else if (drain) {
    problems.push({ tone: "warn", state: "drained" });
  }
  return problems;
}

/**
 * Also those that are lost, or drained while they are down.
 * @param {Fleet} fleet
 */
export function assess(fleet) {
  const groups = new Map(fleet.groups.map((group) => [group.name, group]));
  for (const name of [...Object.keys(fleet.lostGroups), ...Object.keys(fleet.drains)]) {
    if (!groups.has(name)) groups.set(name, { name, clusters: [], zone: null, brokers: [] });
  }
  /** @param {Problem[]} problems */
  const rank = (problems) => ["bad", "warn", undefined].indexOf(problems[0]?.tone);
  return [...groups.values()]
    .map((group) => ({ ...group, cluster: group.clusters.join(", "), problems: problemsOf(group, fleet) }))
    .map((group) => ({ ...group, lastAddress: own(fleet.lostGroups, group.name)?.address ?? "" }))
    .sort(
      (a, b) => rank(a.problems) - rank(b.problems) || byName(a.cluster, b.cluster) || byName(a.name, b.name),
    );
}

/**
 * @param {Broker} broker
 * @param {number} staleMillis
 */
function member(broker, staleMillis) {
  const age = broker.heartbeatAgeMillis;
  const heard = age === null ? "copied from a peer" : `heard ${duration(age + staleMillis)} ago`;
  const role = element("span", "quiet", `${ROLES[broker.role]} ${broker.id}`);
  return element(
    "div",
    "member",
    role,
    " ",
    element("span", "", broker.address),
    " ",
    element("span", isLate(broker, staleMillis) ? "warn" : "quiet", heard),
  );
}

/**
 * @param {ReturnType<assess>} groups
 * @param {number} staleMillis The time since the server's last answer.
 */
export function showGroups(groups, staleMillis) {
  const wanted = byId("filter").value.trim().toLowerCase();
  const matching = groups.filter(({ name, cluster, brokers, lastAddress }) =>
    [name, cluster, lastAddress, ...brokers.map((broker) => broker.address)].some((text) =>
      text.toLowerCase().includes(wanted),
    ),
  );
  const rows = matching
    .slice(0, GROUPS_SHOWN)
    .map(({ name, cluster, zone, brokers, problems, lastAddress }) => {
      const states = problems.flatMap(({ tone, state, detail }) => [
        badge(tone, state),
        ...(detail ? [element("span", "quiet", detail)] : []),
      ]);
      const absent = lastAddress ? `last at ${lastAddress}` : "not registered";
      return [
        name,
        states.length > 0 ? lines(...states) : badge("good", "in service"),
        [cluster || "–", zone].filter(Boolean).join(", zone "),
        brokers.length > 0
          ? element("div", "", ...brokers.map((broker) => member(broker, staleMillis)))
          : absent,
      ];
    });
  show(
    "group-count",
    `${rows.length < matching.length ? `First ${rows.length} of ` : ""}${count(matching.length, "group")}`,
  );
  show(
    "brokers",
    table(
      ["Group", "State", "Cluster", "Brokers"],
      rows,
      wanted ? "No group matches." : "No broker has registered.",
    ),
  );
}
