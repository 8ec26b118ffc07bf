// The top of the status page, and keeping all of it fresh.

import { assess, showGroups } from "./brokers.js";
import { showController } from "./controller.js";
import { badge, byId, count, duration, element, get, show, time } from "./dom.js";
import { showProblems, toneOf } from "./problems.js";
import { showChanges, showClients } from "./sections.js";
import { openTypedTopic, refreshMatches, refreshRoute, revealRoute } from "./topics.js";

/**
 * @typedef {import("./brokers.js").Fleet & {version: string, uptimeSeconds: number, ready: boolean,
 *   connections: number, topics: number, generation: number, controllerOnly: boolean,
 *   controller?: import("./controller.js").Controller,
 *   controllerGroups?: import("./controller.js").ControllerGroup[]}} Status
 */

const REFRESH_MILLIS = 2000;
const SILENT_AFTER_MILLIS = 5000;
const TYPING_PAUSE_MILLIS = 120;

/** @type {?{status: Status, groups: ReturnType<assess>, at: number}} */
let last = null;
/** Of the routes that the list of topics was made from. */
let listedGeneration = NaN;
let askedAt = Infinity;
let hasFailed = false;
let typingPause = 0;

/**
 * @param {Status} status
 * @param {ReturnType<assess>} groups
 */
function showSummary(status, groups) {
  const states = groups.flatMap((group) => group.states);
  const counts = [...new Map(states.map(({ state, tone }) => [state, tone]))].map(([state, tone]) =>
    badge(tone, `${state}: ${count(states.filter((one) => one.state === state).length, "group")}`),
  );
  const { problems, ready } = status;
  const tone = problems.some((problem) => toneOf(problem) === "bad") ? "bad" : "warn";
  const total = problems.length > 0 ? [badge(tone, count(problems.length, "problem"))] : [];
  // A server can be ready amid faults, but nothing here is green then.
  const readiness = ready
    ? badge(problems.length > 0 ? "quiet" : "good", "ready")
    : badge("warn", "not ready");
  show("state", readiness, ...total, ...counts);
  show("about", `version ${status.version}, up ${duration(status.uptimeSeconds * 1000)}`);
  showProblems(problems);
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
    showController(last.status.controller, last.status.controllerGroups ?? []);
  }
  const since = last ? ` This is its last answer, of ${time(last.at)}.` : "";
  show("silence", ...(isSilent ? [`The server does not answer.${since}`] : []));
  if (isSilent) show("state", badge("bad", "no answer"));
}

async function refresh() {
  const status = /** @type {Status} */ (await get("status"));
  const hasRestarted = last !== null && status.uptimeSeconds < last.status.uptimeSeconds;
  const isFirst = last === null;
  const hasNewProblems = status.problems.length !== last?.status.problems.length;
  last = { status, groups: assess(status), at: Date.now() };
  document.body.classList.toggle("controller-only", status.controllerOnly);
  render();
  showChanges(/** @type {import("./sections.js").Changes} */ (await get("changes")));
  if (status.controllerOnly) return;
  // A search reads every name, so it is not repeated without a reason.
  const hasNewRoutes = hasRestarted || hasFailed || status.generation !== listedGeneration;
  if (hasNewRoutes) await refreshMatches();
  listedGeneration = status.generation;
  await refreshRoute(hasNewRoutes || hasNewProblems);
  if (isFirst) revealRoute();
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

for (const id of ["brokers-filter", "replicas-filter"]) byId(id).addEventListener("input", render);
byId("search").addEventListener("keydown", ({ key, isComposing }) => {
  if (key === "Enter" && !isComposing) openTypedTopic();
});
byId("search").addEventListener("input", () => {
  clearTimeout(typingPause);
  typingPause = setTimeout(() => attempt(refreshMatches), TYPING_PAUSE_MILLIS);
});
window.addEventListener("hashchange", () => attempt(() => refreshRoute(true).finally(revealRoute)));
setInterval(render, 1000);
keepFresh();
