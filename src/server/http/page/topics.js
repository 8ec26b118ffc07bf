// The search for topics, and the route of the chosen one. The page's address keeps the choice.

import { badge, byId, byName, element, get, lines, link, share, show, table, time } from "./dom.js";

/**
 * @typedef {{total: number, topics: string[]}} Matches
 * @typedef {{brokerDatas: {brokerName: string, cluster: string, brokerAddrs: Record<string, string>}[],
 *   queueDatas: {brokerName: string, perm: number, readQueueNums: number, writeQueueNums: number}[],
 *   orderTopicConf?: string, topicQueueMappingByBroker?: Record<string, {currIdMap: object}>}} Route
 * @typedef {{route: ?Route, canSend: boolean, notes: {unixMillis: ?number, message: string}[],
 *   nearNames: string[]}} Diagnosis
 */

const READ = 4;
const WRITE = 2;

/** The topic under whose name something is shown, and the server's answer about it. */
let shown = /** @type {{topic: ?string, diagnosis?: Diagnosis}} */ ({ topic: null });

function chosenTopic() {
  return new URLSearchParams(location.hash.slice(1)).get("topic");
}

/** @param {string} topic */
function target(topic) {
  return `#${new URLSearchParams({ topic })}`;
}

function links() {
  return [...byId("matches").querySelectorAll("a")];
}

/** @param {string} topic */
function listItem(topic) {
  const node = link(target(topic), topic);
  node.ariaCurrent = String(topic === chosenTopic());
  return element("li", "", node);
}

/** The search finds only topics that have a route, and this opens any. */
export function openTypedTopic() {
  const topic = byId("search").value.trim();
  if (topic) location.hash = target(topic);
}

export function revealRoute() {
  if (chosenTopic() !== null) byId("route").scrollIntoView({ block: "nearest" });
}

export async function refreshMatches() {
  const text = byId("search").value;
  const { total, topics } = /** @type {Matches} */ (await get("topics", { search: text }));
  if (text !== byId("search").value) return;
  const name = text.trim();
  const question = name && total === 0 ? [". ", link(target(name), "Why has it no route?")] : [];
  show("match-count", share(topics.length, total, "topic"), ...question);
  const focused = links().find((node) => node === document.activeElement)?.textContent;
  // With a search, the server's order has the closest first.
  show("matches", ...(name ? topics : topics.toSorted(byName)).map(listItem));
  links()
    .find((node) => node.textContent === focused)
    ?.focus({ preventScroll: true });
}

/** @param {Route} route */
function describe({ brokerDatas, queueDatas, orderTopicConf, topicQueueMappingByBroker }) {
  const members = new Map(brokerDatas.map((group) => [group.brokerName, group.brokerAddrs]));
  const queues = queueDatas.toSorted((a, b) => byName(a.brokerName, b.brokerName));
  const rows = queues.map(({ brokerName, perm, readQueueNums, writeQueueNums }) => {
    const addresses = members.get(brokerName) ?? {};
    const [reads, writes] = [perm & READ, perm & WRITE && addresses[0]];
    const rights = [reads && "read", writes && "write"].filter(Boolean).join(", ") || "none";
    const limited = addresses[0] ? badge("warn", rights) : badge("bad", `${rights}: no master`);
    const brokers = Object.entries(addresses).map(([id, address]) => `${id}: ${address}`);
    return [
      brokerName,
      reads && writes ? rights : limited,
      `${readQueueNums} / ${writeQueueNums}`,
      lines(...brokers),
    ];
  });
  const notes = Object.entries(topicQueueMappingByBroker ?? {}).map(
    ([name, { currIdMap }]) =>
      `Static: ${name} has the logical queues ${Object.keys(currIdMap ?? {}).join(", ")}`,
  );
  if (orderTopicConf) notes.unshift(`Ordered: ${orderTopicConf}`);
  return [
    table(["Group", "Permission", "Read / write queues", "Brokers"], rows, ""),
    ...notes.map((note) => element("p", "quiet", note)),
  ];
}

/** @param {string} ifUnknown */
function showRoute(ifUnknown) {
  const { topic, diagnosis } = shown;
  document.title = topic === null ? "Waypost" : `${topic} - Waypost`;
  if (topic === null) return show("route", element("p", "quiet", "Choose a topic to see its route."));
  if (!diagnosis) return show("route", element("h3", "", topic), element("p", "quiet", ifUnknown));
  const { route, canSend, notes, nearNames } = diagnosis;
  const sentences = notes.map(({ unixMillis, message }) =>
    unixMillis ? `${time(unixMillis)}: ${message}` : message,
  );
  show(
    "route",
    element("h3", "", topic, ...(canSend ? [] : [" ", badge("bad", route ? "nobody can send" : "no route")])),
    ...sentences.map((sentence) => element("p", canSend ? "warn" : "bad", sentence)),
    ...nearNames.map((name) => element("p", "", link(target(name), name))),
    ...(route ? describe(route) : []),
  );
}

/** @param {boolean} hasNews Looking for similar names reads them all, so it is not repeated without a reason. */
export async function refreshRoute(hasNews) {
  const topic = chosenTopic();
  links().forEach((node) => (node.ariaCurrent = String(node.textContent === topic)));
  if (topic !== shown.topic) shown = { topic };
  if (!hasNews && shown.diagnosis?.route === null) return;
  showRoute("Asking the server…");
  if (topic === null) return;
  const asked = shown;
  try {
    asked.diagnosis = /** @type {Diagnosis} */ (await get("diagnosis", { topic }));
  } finally {
    if (asked === shown) showRoute("Its route is not known, since the server does not answer.");
  }
}
