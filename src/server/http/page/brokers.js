// The broker groups, those with a problem first.

import { badge, byId, byName, count, duration, element, lines, show, table, time } from "./dom.js";

/**
 * @typedef {{id: number, address: string, role: keyof ROLES, condition: string, heartbeatAgeMillis: ?number,
 *   heartbeatTimeoutMillis: ?number}} Broker
 * @typedef {{name: string, clusters: string[], zone: ?string, brokers: Broker[]}} Group
 * @typedef {{kind: string, subject: string, message: string, advice: string}} Problem
 * @typedef {{groups: Group[], problems: Problem[], drains: Record<string, "held" | "wiped">,
 *   drainChanges: Record<string, {by: ?string, unixMillis: ?number}>,
 *   lostGroups: Record<string, {address: string, unixMillis: number, reason: string}>}} Fleet
 * @typedef {{tone: "bad" | "warn", state: string, detail?: string}} State
 */

const ROLES = { master: "master", actingMaster: "acting master", slave: "slave" };
const GROUPS_SHOWN = 200;

/**
 * How each kind of problem shows beside its group.
 * @type {Record<string, State>}
 */
const STATES = {
  group_lost: { tone: "bad", state: "lost" },
  group_stopped: { tone: "bad", state: "stopped" },
  group_without_master: { tone: "bad", state: "no master" },
  broker_refused: { tone: "bad", state: "refused" },
  broker_silent: { tone: "bad", state: "silent" },
  wrong_address: { tone: "bad", state: "wrong address" },
  broker_unreachable: { tone: "warn", state: "unreachable" },
  broker_disconnected: { tone: "warn", state: "no connection" },
  name_clash: { tone: "warn", state: "name clash" },
  heartbeat_late: { tone: "warn", state: "heartbeat late" },
};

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
function isLate({ heartbeatAgeMillis: age, heartbeatTimeoutMillis: timeout }, staleMillis) {
  return age !== null && timeout !== null && age + staleMillis > timeout / 2;
}

/**
 * A drain is no problem, since someone wanted it, but it shows like one.
 * @param {string} name
 * @param {Problem[]} problems
 * @param {Fleet} fleet
 */
function statesOf(name, problems, { drains, drainChanges, lostGroups }) {
  const [loss, drain, change] = [own(lostGroups, name), own(drains, name), own(drainChanges, name)];
  const states = [...new Set(problems.map(({ kind }) => STATES[kind]))];
  states.sort((a, b) => byName(a.tone, b.tone));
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
  const problems = Map.groupBy(
    fleet.problems.filter(({ kind }) => own(STATES, kind)),
    ({ subject }) => subject,
  );
  for (const name of [...problems.keys(), ...Object.keys(fleet.drains)]) {
    if (!groups.has(name)) groups.set(name, { name, clusters: [], zone: null, brokers: [] });
  }
  /** @param {State[]} states */
  const rank = (states) => ["bad", "warn", undefined].indexOf(states[0]?.tone);
  return [...groups.values()]
    .map((group) => ({ ...group, cluster: group.clusters.join(", ") }))
    .map((group) => ({ ...group, states: statesOf(group.name, problems.get(group.name) ?? [], fleet) }))
    .map((group) => ({ ...group, lastAddress: own(fleet.lostGroups, group.name)?.address ?? "" }))
    .sort(
      (a, b) => rank(a.states) - rank(b.states) || byName(a.cluster, b.cluster) || byName(a.name, b.name),
    );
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
  const wanted = byId("filter").value.trim().toLowerCase();
  const matching = groups.filter(({ name, cluster, brokers, lastAddress }) =>
    [name, cluster, lastAddress, ...brokers.map((broker) => broker.address)].some((text) =>
      text.toLowerCase().includes(wanted),
    ),
  );
  const rows = matching
    .slice(0, GROUPS_SHOWN)
    .map(({ name, cluster, zone, brokers, states, lastAddress }) => {
      const badges = states.flatMap(({ tone, state, detail }) => [
        badge(tone, state),
        ...(detail ? [element("span", "quiet", detail)] : []),
      ]);
      const absent = lastAddress ? `last at ${lastAddress}` : "not registered";
      return [
        name,
        badges.length > 0 ? lines(...badges) : badge("good", "in service"),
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
