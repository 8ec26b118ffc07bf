// The status page. Names come from the network, so they only ever become text nodes.

/**
 * @typedef {string | Node} Content
 * @typedef {"good" | "warn" | "bad" | "quiet"} Tone
 * @typedef {{id: number, address: string, role: keyof ROLES, heartbeatAgeMillis: ?number,
 *   heartbeatTimeoutMillis: ?number}} Broker
 * @typedef {{name: string, clusters: string[], zone: ?string, brokers: Broker[]}} Group
 * @typedef {{id: string, leader: ?string, term: number, stopped: boolean,
 *   elections: {elected: number, kept: number, failed: number}}} Controller
 * @typedef {{version: string, uptimeSeconds: number, ready: boolean, warnings: string[], connections: number,
 *   topics: number, groups: Group[], drains: Record<string, "held" | "wiped">, controller?: Controller}} Status
 * @typedef {{changes: {unixMillis: number, kind: string, message: string}[]}} Changes
 * @typedef {{total: number, topics: string[]}} Matches
 * @typedef {{brokerDatas: {brokerName: string, cluster: string, brokerAddrs: Record<string, string>}[],
 *   queueDatas: {brokerName: string, perm: number, readQueueNums: number, writeQueueNums: number}[],
 *   orderTopicConf?: string, topicQueueMappingByBroker?: object}} Route
 */

const REFRESH_MILLIS = 2000;
const TIMEOUT_MILLIS = 10_000;
const TYPING_PAUSE_MILLIS = 120;
const READ = 4;
const WRITE = 2;
const ROLES = { master: "master", actingMaster: "acting master", slave: "slave" };

/** @type {Record<string, Tone | undefined>} */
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

const search = /** @type {HTMLInputElement} */ (document.getElementById("search"));
/** @type {?string} */
let chosenTopic = null;
/** @type {?number} */
let topicCount = null;
let typingPause = 0;

/**
 * @param {string} tag
 * @param {string} className
 * @param {Content[]} children
 */
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

/**
 * @param {Tone} tone
 * @param {string} text
 */
function badge(tone, text) {
  return element("span", `badge ${tone}`, text);
}

/**
 * @param {string[]} titles
 * @param {Content[][]} rows
 * @param {string} ifEmpty
 */
function table(titles, rows, ifEmpty) {
  if (rows.length === 0) return element("p", "quiet", ifEmpty);
  /** @type {(tag: string, cells: Content[]) => Node} */
  const row = (tag, cells) => element("tr", "", ...cells.map((cell) => element(tag, "", cell)));
  const body = element("tbody", "", ...rows.map((cells) => row("td", cells)));
  return element("table", "", element("thead", "", row("th", titles)), body);
}

/**
 * Changes only what differs, so that a refresh leaves the reader's selection and focus alone.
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
 * @param {Node[]} children
 */
function show(id, ...children) {
  patch(/** @type {Element} */ (document.getElementById(id)), children);
}

/**
 * @param {string} path
 * @param {Record<string, string>} [parameters]
 * @returns {Promise<unknown>} `null` for what does not exist.
 */
async function get(path, parameters) {
  const url = `api/v1/${path}?${new URLSearchParams(parameters)}`;
  const response = await fetch(url, { signal: AbortSignal.timeout(TIMEOUT_MILLIS) });
  return response.status === 404 ? null : response.json();
}

/** @param {number} seconds */
function duration(seconds) {
  if (seconds < 120) return `${Math.floor(seconds)} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  return seconds < 172_800 ? `${Math.floor(seconds / 3600)} h` : `${Math.floor(seconds / 86_400)} days`;
}

/** @param {Broker} broker */
function heartbeat({ heartbeatAgeMillis: age, heartbeatTimeoutMillis: timeout }) {
  if (age === null || timeout === null) return badge("quiet", "copied from a peer");
  const text = `${duration(age / 1000)} ago`;
  return age > timeout / 2 ? badge("warn", text) : text;
}

/** @param {Status} status */
function brokerRows({ groups, drains }) {
  const drainsByName = new Map(Object.entries(drains));
  /** @param {string} name */
  const drain = (name) => badge("warn", drainsByName.get(name) === "held" ? "drained, held" : "drained");
  /** @param {Group} group */
  const clusters = (group) => group.clusters.join(", ");

  const byCluster = groups.toSorted((left, right) => clusters(left).localeCompare(clusters(right)));
  const present = byCluster.flatMap((group) => {
    const hasMaster = group.brokers.some((broker) => broker.role === "master");
    const usual = hasMaster ? badge("good", "in service") : badge("bad", "no master");
    const state = drainsByName.has(group.name) ? drain(group.name) : usual;
    return group.brokers.map((broker, index) => [
      ...(index === 0 ? [clusters(group), group.name, group.zone ?? "–", state] : ["", "", "", ""]),
      ...[ROLES[broker.role], String(broker.id), broker.address, heartbeat(broker)],
    ]);
  });
  const absent = [...drainsByName.keys()].filter((name) => !groups.some((group) => group.name === name));
  return [
    ...present,
    ...absent.map((name) => ["–", name, "–", drain(name), "–", "–", "not registered", "–"]),
  ];
}

/** @param {Controller} controller */
function controllerSection({ id, leader, term, stopped, elections }) {
  const role =
    leader === null ? badge("bad", "no leader") : badge("good", leader === id ? "leader" : "follower");
  const numbers = [term, elections.elected, elections.kept, elections.failed].map(String);
  const titles = ["Node", "State", "Leader", "Term", "Masters elected", "Masters kept", "Failed elections"];
  const row = [id, stopped ? badge("bad", "stopped") : role, leader ?? "–", ...numbers];
  return [element("h2", "", "Controller"), element("div", "scrolls", table(titles, [row], ""))];
}

/** @param {Status} status */
function showStatus(status) {
  const totals = {
    Clusters: new Set(status.groups.flatMap((group) => group.clusters)).size,
    "Broker groups": status.groups.length,
    Brokers: status.groups.flatMap((group) => group.brokers).length,
    Topics: status.topics,
    Connections: status.connections,
  };
  const tiles = Object.entries(totals).map(([title, count]) =>
    element("div", "", element("dt", "", title), element("dd", "", count.toLocaleString())),
  );
  const titles = ["Cluster", "Group", "Zone", "State", "Role", "Id", "Address", "Heartbeat"];
  show("state", status.ready ? badge("good", "ready") : badge("warn", "not ready"));
  show("about", new Text(`version ${status.version}, up ${duration(status.uptimeSeconds)}`));
  show("warnings", ...status.warnings.map((warning) => element("li", "", warning)));
  show("totals", ...tiles);
  show("brokers", table(titles, brokerRows(status), "No broker has registered."));
  show("controller", ...(status.controller ? controllerSection(status.controller) : []));
}

/** @param {Changes} journal */
function showChanges({ changes }) {
  const rows = changes.map(({ unixMillis, kind, message }) => {
    const words = kind.replace(/[A-Z]/g, (capital) => ` ${capital.toLowerCase()}`);
    return [new Date(unixMillis).toLocaleString(), badge(CHANGE_TONES[kind] ?? "quiet", words), message];
  });
  show("changes", table(["Time", "Change", "Cause"], rows, "Nothing has changed since the start."));
}

async function refreshMatches() {
  const text = search.value;
  const { total, topics } = /** @type {Matches} */ (await get("topics", { search: text }));
  if (text !== search.value) return;
  const part = topics.length < total ? `First ${topics.length} of ` : "";
  show("match-count", new Text(`${part}${total.toLocaleString()} ${total === 1 ? "topic" : "topics"}`));
  show("matches", ...topics.map((topic) => element("li", "", element("button", "", topic))));
  await choose(chosenTopic !== null && topics.includes(chosenTopic) ? chosenTopic : (topics[0] ?? null));
}

/** @param {?string} topic */
async function choose(topic) {
  chosenTopic = topic;
  for (const button of document.querySelectorAll("#matches button")) {
    button.ariaCurrent = String(button.textContent === topic);
  }
  if (topic === null) return show("route");
  const route = /** @type {?Route} */ (await get("route", { topic }));
  if (topic !== chosenTopic) return;

  const rows = (route?.queueDatas ?? []).map(({ brokerName, perm, readQueueNums, writeQueueNums }) => {
    const group = route?.brokerDatas.find((data) => data.brokerName === brokerName);
    const addresses = Object.entries(group?.brokerAddrs ?? {}).map(([id, address]) => `${id}: ${address}`);
    const rights = [perm & READ && "read", perm & WRITE && "write"].filter(Boolean).join(", ") || "none";
    const access = perm & READ && perm & WRITE ? rights : badge("warn", rights);
    return [
      group?.cluster ?? "–",
      brokerName,
      access,
      `${readQueueNums} / ${writeQueueNums}`,
      addresses.join("\n"),
    ];
  });
  const notes = [
    route?.orderTopicConf && `Ordered: ${route.orderTopicConf}`,
    route?.topicQueueMappingByBroker && `Static: ${JSON.stringify(route.topicQueueMappingByBroker)}`,
  ];
  show(
    "route",
    element("h3", "", topic),
    table(["Cluster", "Group", "Permission", "Read / write queues", "Brokers"], rows, "It has no route."),
    ...notes.flatMap((note) => (note ? [element("p", "quiet", note)] : [])),
  );
}

async function refresh() {
  const [status, changes] = /** @type {[Status, Changes]} */ (
    await Promise.all([get("status"), get("changes")])
  );
  showStatus(status);
  showChanges(changes);
  // A search reads every name, so it is not repeated without a reason.
  await (status.topics === topicCount ? choose(chosenTopic) : refreshMatches());
  topicCount = status.topics;
}

/** @param {Promise<void>} update */
async function attempt(update) {
  const failed = await update.then(
    () => false,
    () => true,
  );
  document.querySelector("main")?.classList.toggle("stale", failed);
  if (failed) {
    topicCount = null;
    show("state", badge("bad", "no answer from the server"));
  }
}

async function keepFresh() {
  if (!document.hidden) await attempt(refresh());
  setTimeout(keepFresh, REFRESH_MILLIS);
}

search.addEventListener("input", () => {
  clearTimeout(typingPause);
  typingPause = setTimeout(() => attempt(refreshMatches()), TYPING_PAUSE_MILLIS);
});
document.getElementById("matches")?.addEventListener("click", ({ target }) => {
  if (target instanceof HTMLButtonElement) attempt(choose(target.textContent));
});
keepFresh();
