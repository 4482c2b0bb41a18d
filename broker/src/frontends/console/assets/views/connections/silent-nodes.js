import { notice } from "../../ui/notice.js";

/** @param {{ silent_nodes?: string[] }} connections */
export function silentNodesNotice({ silent_nodes: nodes = [] }) {
  if (nodes.length === 0) return null;
  const text = "Connections there are missing here, and may still be open and hold messages.";
  return notice("warning", `No answer from ${nodes.join(", ")}`, text);
}
