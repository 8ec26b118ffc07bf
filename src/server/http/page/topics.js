// The search for topics, and the route of the chosen one. The page's address keeps the choice.

import { badge, byId, byName, count, element, get, lines, show, table } from "./dom.js";

/**
 * @typedef {{total: number, topics: string[]}} Matches
 * @typedef {{brokerDatas: {brokerName: string, cluster: string, brokerAddrs: Record<string, string>}[],
 *   queueDatas: {brokerName: string, perm: number, readQueueNums: number, writeQueueNums: number}[],
 *   orderTopicConf?: string, topicQueueMappingByBroker?: object}} Route
 */

const READ = 4;
const WRITE = 2;

function chosenTopic() {
  return new URLSearchParams(location.hash.slice(1)).get("topic");
}

function links() {
  return [...byId("matches").querySelectorAll("a")];
}

/** @param {string} topic */
function link(topic) {
  const node = element("a", "", topic);
  node.setAttribute("href", `#${new URLSearchParams({ topic })}`);
  node.ariaCurrent = String(topic === chosenTopic());
  return element("li", "", node);
}

export async function refreshMatches() {
  const text = byId("search").value;
  const { total, topics } = /** @type {Matches} */ (await get("topics", { search: text }));
  if (text !== byId("search").value) return;
  show("match-count", `${topics.length < total ? `First ${topics.length} of ` : ""}${count(total, "topic")}`);
  const focused = links().find((node) => node === document.activeElement)?.textContent;
  // With a search, the server's order has the closest first.
  show("matches", ...(text.trim() ? topics : topics.toSorted(byName)).map(link));
  links()
    .find((node) => node.textContent === focused)
    ?.focus({ preventScroll: true });
}

export async function refreshRoute() {
  const topic = chosenTopic();
  links().forEach((node) => (node.ariaCurrent = String(node.textContent === topic)));
  if (topic === null) return show("route", element("p", "quiet", "Choose a topic to see its route."));
  const route = /** @type {?Route} */ (await get("route", { topic }));
  if (topic !== chosenTopic()) return;

  const queues = (route?.queueDatas ?? []).toSorted((a, b) => byName(a.brokerName, b.brokerName));
  const rows = queues.map(({ brokerName, perm, readQueueNums, writeQueueNums }) => {
    const group = route?.brokerDatas.find((data) => data.brokerName === brokerName);
    const addresses = Object.entries(group?.brokerAddrs ?? {}).map(([id, address]) => `${id}: ${address}`);
    const rights = [perm & READ && "read", perm & WRITE && "write"].filter(Boolean).join(", ") || "none";
    const access = perm & READ && perm & WRITE ? rights : badge("warn", rights);
    return [brokerName, access, `${readQueueNums} / ${writeQueueNums}`, lines(...addresses)];
  });
  const notes = [
    route?.orderTopicConf && `Ordered: ${route.orderTopicConf}`,
    route?.topicQueueMappingByBroker && `Static: ${JSON.stringify(route.topicQueueMappingByBroker)}`,
  ];
  show(
    "route",
    element("h3", "", topic),
    table(["Group", "Permission", "Read / write queues", "Brokers"], rows, "It has no route."),
    ...notes.flatMap((note) => (note ? [element("p", "quiet", note)] : [])),
  );
}
