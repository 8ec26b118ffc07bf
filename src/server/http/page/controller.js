// The Controller's nodes, and its broker groups, those with a problem first.

import { badge, byId, byName, element, lines, show, showMatching, table } from "./dom.js";
import { badges, rank, statesByGroup } from "./problems.js";

/**
 * @typedef {{id: string, leader: ?string, term: number, stopped: boolean, groupsWithoutMaster: string[],
 *   problems: import("./problems.js").Problem[],
 *   nodes: {id: string, address: string, role: string, problem: ?string}[]}} Controller
 * @typedef {{name: string, cluster: string, master: ?number, masterEpoch: number,
 *   replicas: {id: number, address: string, inSync: boolean}[]}} ControllerGroup
 */

/** @param {Controller} controller */
function showNodes({ id, leader, term, stopped, nodes }) {
  const state =
    leader === null ? badge("bad", "no leader") : badge("good", `led by ${leader} in term ${term}`);
  show("leader", stopped ? badge("bad", "stopped") : state);
  const rows = nodes.map((node) => [
    node.id === id ? `${id} (this one)` : node.id,
    node.problem ? element("span", "warn", node.problem) : node.role,
    node.address,
  ]);
  show("nodes", table(["Node", "State", "Address"], rows, ""));
}

/**
 * While elections are held, the state still has a dead master, and has it in sync.
 * @param {ControllerGroup} group
 * @param {boolean} hasLiveMaster
 */
function replicaCells({ master, masterEpoch, replicas }, hasLiveMaster) {
  const address = replicas.find((one) => one.id === master)?.address;
  const living = replicas.filter((one) => hasLiveMaster || one.id !== master);
  /** @param {boolean} inSync */
  const addresses = (inSync) => {
    const some = living.filter((one) => one.inSync === inSync).map((one) => one.address);
    return some.length > 0 ? lines(...some) : "–";
  };
  const masterCell =
    address && !hasLiveMaster ? element("span", "bad", `${address} shows no sign of life`) : address;
  return [masterCell ?? "–", String(masterEpoch), addresses(true), addresses(false)];
}

/**
 * @param {Controller | undefined} controller
 * @param {ControllerGroup[]} groups
 */
export function showController(controller, groups) {
  byId("controller").hidden = !controller;
  if (!controller) return;
  showNodes(controller);
  const [faults, masterless] = [statesByGroup(controller.problems), new Set(controller.groupsWithoutMaster)];
  /** @param {ControllerGroup} group */
  const urgency = ({ name }) => rank(faults.get(name)?.[0].tone);
  // Without a leader, this node's copy may be an old one.
  const isCurrent = controller.leader !== null && !controller.stopped;
  showMatching(
    "replicas",
    groups.toSorted((a, b) => urgency(a) - urgency(b) || byName(a.name, b.name)),
    {
      titles: ["Group", "State", "Master", "Epoch", "In sync", "Not in sync"],
      ifEmpty: "It has no broker groups.",
      words: ({ name, cluster, replicas }) => [name, cluster, ...replicas.map((one) => one.address)],
      row: (group) => {
        const states = faults.get(group.name);
        const otherwise = isCurrent ? badge("good", "has a master") : badge("quiet", "unknown");
        return [
          group.name,
          states ? badges(states) : otherwise,
          ...replicaCells(group, !masterless.has(group.name)),
        ];
      },
    },
  );
}
