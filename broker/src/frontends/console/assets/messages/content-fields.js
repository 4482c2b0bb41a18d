import { parseObject, stringifyJson } from "../lib/json.js";
import { checkbox, fieldRow, textArea } from "../ui/fields.js";

/** @import { Content } from "../api/message-types.js" */

/**
 * The part of a form in which a message's payload, headers and properties are written.
 * @param {Content | undefined} content What is being edited.
 * @param {import("../ui/fields.js").FieldOptions} payloadOptions
 */
export function contentFields(content, payloadOptions) {
  const { headers, ...properties } = content?.properties ?? {};
  return [
    textArea("payload", "Payload", { ...payloadOptions, value: content?.payload }),
    checkbox("base64", "Decode it from base64, and send the bytes", {
      checked: content?.payload_encoding === "base64",
    }),
    fieldRow(
      textArea("headers", "Headers", { value: objectText(headers), placeholder: '{"tenant": "north"}' }),
      textArea("properties", "Properties", {
        value: objectText(properties),
        placeholder: '{"content_type": "application/json"}',
      }),
    ),
  ];
}

/**
 * @param {import("../ui/form.js").Values} values
 * @param {Content} [edited]
 * @returns {Content}
 */
export function contentIn({ payload, base64, headers, properties }, edited) {
  // A text area turns every line ending into \n, which must not alter a payload that was left alone.
  const isUntouched = edited?.payload.replace(/\r\n?/g, "\n") === payload;
  return {
    payload: isUntouched ? edited.payload : payload,
    payload_encoding: base64 ? "base64" : "string",
    properties: withHeaders(parseObject("Properties", properties), parseObject("Headers", headers)),
  };
}

/** @param {object} [values] */
function objectText(values = {}) {
  return Object.keys(values).length > 0 ? stringifyJson(values) : "";
}

/**
 * @param {Record<string, unknown>} properties
 * @param {Record<string, unknown>} headers
 */
function withHeaders(properties, headers) {
  if (Object.keys(headers).length === 0) return properties;
  if ("headers" in properties) {
    throw new Error("Headers are given twice: in their own field, and as the property headers. Keep one of the two.");
  }
  return { ...properties, headers };
}
