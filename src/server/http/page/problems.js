// The list of problems, and how they mark the groups that they concern.

import { badge, element, lines, link, own, show } from "./dom.js";

/**
 * @typedef {{kind: string, subject: string, message: string, advice: string}} Problem
 * @typedef {{tone: "bad" | "warn", state: string, detail?: string}} State
 */

const PROBLEMS_OF_KIND_SHOWN = 5;

/**
 * The kinds whose subject is a broker group.
 * @type {Record<string, State>}
 */
const STATES = {
  group_lost: { tone: "bad", state: "lost" },
  group_stopped: { tone: "bad", state: "stopped" },
  group_without_master: { tone: "bad", state: "no master" },
  controller_no_master: { tone: "bad", state: "no master" },
  controller_behind_brokers: { tone: "bad", state: "in doubt" },
  name_clash: { tone: "bad", state: "name clash" },
  broker_refused: { tone: "bad", state: "refused" },
  broker_silent: { tone: "bad", state: "silent" },
  wrong_address: { tone: "bad", state: "wrong address" },
  replica_lost: { tone: "warn", state: "replica lost" },
  broker_unreachable: { tone: "warn", state: "unreachable" },
  broker_disconnected: { tone: "warn", state: "no connection" },
  broker_missing: { tone: "warn", state: "only lent" },
  heartbeat_late: { tone: "warn", state: "heartbeat late" },
  controller_no_successor: { tone: "warn", state: "no successor" },
  controller_master_unheard: { tone: "warn", state: "master unheard" },
  controller_master_out_of_reach: { tone: "warn", state: "master out of reach" },
};

const GRAVE_FOR_THE_SERVER = [
  "unhealthy",
  "no_brokers",
  "connections_full",
  "controller_stopped",
  "controller_stuck",
  "controller_no_leader",
];

/** @param {Problem} problem */
export function toneOf({ kind }) {
  return GRAVE_FOR_THE_SERVER.includes(kind) ? "bad" : (own(STATES, kind)?.tone ?? "warn");
}

/**
 * The worst come first, and what has no tone comes last.
 * @param {string | undefined} tone
 */
export function rank(tone) {
  return ["bad", "warn", undefined].indexOf(tone);
}

/**
 * By broker name, each group's worst first.
 * @param {Problem[]} problems
 */
export function statesByGroup(problems) {
  const ofGroups = problems.filter(({ kind }) => own(STATES, kind));
  const entries = [...Map.groupBy(ofGroups, ({ subject }) => subject)].map(([name, ofGroup]) => {
    const states = new Map(ofGroup.map(({ kind }) => [STATES[kind].state, STATES[kind]]));
    return /** @type {const} */ ([name, [...states.values()].sort((a, b) => rank(a.tone) - rank(b.tone))]);
  });
  return new Map(entries);
}

/** @param {State[]} states */
export function badges(states) {
  return lines(
    ...states.flatMap(({ tone, state, detail }) => [
      badge(tone, state),
      ...(detail ? [element("span", "quiet", detail)] : []),
    ]),
  );
}

/** @param {Problem[]} alike */
function listItem(alike) {
  const { kind, advice } = alike[0];
  const messages = alike.slice(0, PROBLEMS_OF_KIND_SHOWN).map(({ message }) => message);
  if (alike.length > messages.length) messages.push(`and ${alike.length - messages.length} more`);
  const help = element("span", "quiet", advice, " ", link(`runbooks#${kind}`, "What to do"));
  return element("li", toneOf(alike[0]), lines(...messages, help));
}

/** @param {Problem[]} problems */
export function showProblems(problems) {
  const worstFirst = problems.toSorted((a, b) => rank(toneOf(a)) - rank(toneOf(b)));
  show(
    "warnings",
    ...[...Map.groupBy(worstFirst, ({ kind, advice }) => kind + advice).values()].map(listItem),
  );
}
