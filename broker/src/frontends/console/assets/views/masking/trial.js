import { api } from "../../api/client.js";
import { h } from "../../lib/dom.js";
import { parseObject } from "../../lib/json.js";
import { checkbox, fieldRow, textArea, textField } from "../../ui/fields.js";
import { preview, when } from "../../ui/form.js";
import { codeBlock, jsonView } from "../../ui/json-view.js";
import { facts } from "../../ui/layout.js";
import { notice, warningNotices } from "../../ui/notice.js";
import { code, pairs } from "../../ui/text.js";
import { coveredQueues } from "./coverage.js";
import { ruleIn, rulePath } from "./rule.js";

/**
 * @import { Trial } from "../../api/admin-types.js"
 * @import { Values } from "../../ui/form.js"
 */

/** The part of the editor that shows what the rule would cover, and what it would make of a sample. */
export function trialFields() {
  return [
    checkbox("is_tried", "Try it on a sample"),
    when(
      ({ is_tried }) => Boolean(is_tried),
      textArea("body", "Sample body", { placeholder: "Leave all three blank for the first stored message" }),
      fieldRow(
        textField("key", "Sample routing key"),
        textField("properties", "Sample properties", { placeholder: '{"headers": {"token": "…"}}' }),
      ),
    ),
    preview(question, tryRule),
  ];
}

/** @param {Values} values */
function question(values) {
  const { vhost, name, is_tried, body, key, properties } = values;
  const { queues, exchange, fields } = ruleIn(values);
  if (!exchange && !queues?.length) return null;
  const rule = { queues, exchange, fields: fields.filter((field) => field.name !== "") };
  return { vhost, name: name.trim() || "new", rule, isTried: Boolean(is_tried), body, key, properties };
}

/** @param {NonNullable<ReturnType<typeof question>>} asked */
async function tryRule({ vhost, name, rule, isTried, body, key, properties }) {
  const isGiven = body || key || properties;
  const sample = isGiven
    ? { payload: body, routing_key: key, properties: parseObject("Sample properties", properties) }
    : undefined;
  /** @type {Trial} */
  const trial = await api.query(`${rulePath({ vhost, name })}/trial`, { ...rule, sample });
  // Not links, since following one would close the form.
  const covered = coveredQueues(vhost, trial.coverage, (queue) => code(queue.name));
  return [
    notice("info", "What it covers", covered),
    warningNotices([...new Set([...trial.coverage.warnings, ...trial.warnings])]),
    isTried && maskedSample(trial),
  ];
}

/** @param {Trial} trial */
function maskedSample({ sample, sample_from }) {
  if (!sample) return notice("info", "No covered queue holds a message", "Type a sample above.");
  const source = sample_from ? ["The first message in ", code(sample_from)] : "Your sample";
  const hidden = sample.masking?.body_hidden;
  return h(
    "section",
    { class: "stack", "aria-label": "Masked sample" },
    h("strong", {}, source, ", as a reader would see it"),
    hidden
      ? notice("warning", "The whole body is hidden", hidden)
      : (jsonView(sample.payload) ?? codeBlock(sample.payload)),
    facts([
      ["Routing key", sample.routing_key !== "" && code(sample.routing_key)],
      ["Properties", pairs(sample.properties)],
    ]),
  );
}
