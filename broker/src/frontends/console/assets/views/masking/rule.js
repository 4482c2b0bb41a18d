import { path } from "../../lib/url.js";

/**
 * @import { RuleSpec } from "../../api/admin-types.js"
 * @import { Named } from "../../api/types.js"
 * @import { Values } from "../../ui/form.js"
 */

/** @param {Named} rule */
export function rulePath({ vhost, name }) {
  return path`/masking-rules/${vhost}/${name}`;
}

/**
 * The rule that the editor's form describes. The controls of one masked field are named `<row>-in`, `<row>-name` and
 * `<row>-method`.
 * @param {Values} values
 * @returns {RuleSpec}
 */
export function ruleIn({ queues, exchange, ...values }) {
  const rows = Object.keys(values).flatMap((name) => name.match(/^(.*)-in$/)?.[1] ?? []);
  return {
    queues: queues?.split("\n").filter(Boolean),
    exchange,
    fields: rows.map((row) => ({
      in: values[`${row}-in`],
      name: values[`${row}-name`],
      method: values[`${row}-method`],
    })),
  };
}
