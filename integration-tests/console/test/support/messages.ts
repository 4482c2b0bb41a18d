import { call, newOperator, type Login, queuePath, segment } from "./broker.js";

export { sendEach } from "../../../../protocol/clients/node/test/support/clients.js";

/** The arguments of a queue whose dead letters go straight to another. */
export function deadLetteringTo(queue: string): object {
  return { "x-dead-letter-exchange": "", "x-dead-letter-routing-key": queue };
}

/** Rejects the first messages of a queue, as a consumer that cannot handle them would. */
export async function reject(queue: string, count = 1): Promise<void> {
  await call("POST", `${queuePath(queue)}/get`, { count, ackmode: "reject_requeue_false", encoding: "auto" });
}

export function numbered(prefix: string, length: number): string[] {
  return Array.from({ length }, (_, index) => `${prefix} ${index + 1}`);
}

/** A user who can enter the default vhost and do nothing there, but for seeing contents by these rights. */
export async function newOnlooker(username: string, ...rights: string[]): Promise<Login> {
  const login = await newOperator(username, ...rights);
  await call("PUT", `/permissions/%2F/${segment(username)}`, { configure: "", write: "", read: "" });
  return login;
}
