// The top of the status page, and keeping all of it fresh.

import { assess, showGroups } from "./brokers.js";
import { badge, byId, count, duration, element, get, lines, show, time } from "./dom.js";
import { showChanges, showClients, showController } from "./sections.js";
import { refreshMatches, refreshRoute } from "./topics.js";

/**
 * @typedef {import("./brokers.js").Fleet & {version: string, uptimeSeconds: number, ready: boolean,
 *   connections: number, topics: number, generation: number, controllerOnly: boolean,
 *   controller?: import("./sections.js").Controller,
 *   controllerGroups?: import("./sections.js").ControllerGroup[]}} Status
 */

const REFRESH_MILLIS = 2000;
const SILENT_AFTER_MILLIS = 5000;
const TYPING_PAUSE_MILLIS = 120;
const PROBLEMS_OF_KIND_SHOWN = 5;

/** @type {?{status: Status, groups: ReturnType<assess>, at: number}} */
let last = null;
/** Of the routes that the list of topics was made from. */
let listedGeneration = NaN;
let askedAt = Infinity;
let hasFailed = false;
let typingPause = 0;

/** @param {import("./brokers.js").Problem[]} ofKind */
function listItem(ofKind) {
  const messages = ofKind.slice(0, PROBLEMS_OF_KIND_SHOWN).map(({ message }) => message);
  if (ofKind.length > messages.length) messages.push(`and ${ofKind.length - messages.length} more`);
  return element("li", "", lines(...messages, element("span", "quiet", ofKind[0].advice)));
}

/**
 * @param {Status} status
 * @param {ReturnType<assess>} groups
 */
function showSummary(status, groups) {
  const states = groups.flatMap((group) => group.states);
  const counts = [...new Map(states.map(({ state, tone }) => [state, tone]))].map(([state, tone]) =>
    badge(tone, `${state}: ${count(states.filter((one) => one.state === state).length, "group")}`),
  );
  const total = status.problems.length > 0 ? [badge("warn", count(status.problems.length, "problem"))] : [];
  const badges = [...(status.ready ? [] : [badge("warn", "not ready")]), ...counts, ...total];
  show("state", ...(badges.length > 0 ? badges : [badge("good", "ready")]));
  show("about", `version ${status.version}, up ${duration(status.uptimeSeconds * 1000)}`);
  show("warnings", ...[...Map.groupBy(status.problems, ({ kind }) => kind).values()].map(listItem));
  const totals = {
    Clusters: new Set(status.groups.flatMap((group) => group.clusters)).size,
    Groups: status.groups.length,
    Brokers: status.groups.flatMap((group) => group.brokers).length,
    Topics: status.topics,
    Connections: status.connections,
  };
  const tiles = Object.entries(totals).map(([title, total]) =>
    element("div", "", element("dt", "", title), element("dd", "", total.toLocaleString())),
  );
  show("totals", ...tiles);
}

/** It also runs between answers, so that ages grow and a frozen server shows. */
function render() {
  const isSilent = hasFailed || Date.now() - askedAt > SILENT_AFTER_MILLIS;
  if (last) {
    showSummary(last.status, last.groups);
    showGroups(last.groups, Date.now() - last.at);
  }
  const since = last ? ` This is its last answer, of ${time(last.at)}.` : "";
  show("silence", ...(isSilent ? [`The server does not answer.${since}`] : []));
  if (isSilent) show("state", badge("bad", "no answer"));
}

async function refresh() {
  const status = /** @type {Status} */ (await get("status"));
  const hasRestarted = last !== null && status.uptimeSeconds < last.status.uptimeSeconds;
  last = { status, groups: assess(status), at: Date.now() };
  document.body.classList.toggle("controller-only", status.controllerOnly);
  showController(status.controller, status.controllerGroups ?? []);
  showChanges(/** @type {import("./sections.js").Changes} */ (await get("changes")));
  // A search reads every name, so it is not repeated without a reason.
  if (hasRestarted || hasFailed || status.generation !== listedGeneration) await refreshMatches();
  listedGeneration = status.generation;
  await refreshRoute();
  // A stuck worker fails this one alone, and the problems then say so.
  await get("clients").then(
    (clients) => showClients(/** @type {import("./sections.js").Clients} */ (clients)),
    () => {},
  );
}

async function keepFresh() {
  if (!document.hidden) {
    askedAt = Date.now();
    hasFailed = await refresh().then(
      () => false,
      () => true,
    );
    askedAt = Infinity;
    render();
  }
  setTimeout(keepFresh, REFRESH_MILLIS);
}

/** @param {() => Promise<void>} update */
function attempt(update) {
  update().catch(() => (hasFailed = true));
}

byId("filter").addEventListener("input", render);
byId("search").addEventListener("input", () => {
  clearTimeout(typingPause);
  typingPause = setTimeout(() => attempt(refreshMatches), TYPING_PAUSE_MILLIS);
});
window.addEventListener("hashchange", () => attempt(refreshRoute));
setInterval(render, 1000);
keepFresh();
