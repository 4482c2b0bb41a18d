import type { Session } from "./session.js";
import type {
  DeleteScheduleResult,
  ListSchedulesResult,
  PutScheduleResult,
  ScheduleOptions,
  Table,
} from "./types.js";

export interface ScheduleCommands {
  /** Creates it, or replaces the one of that name. Putting the same again moves no tick. */
  put: (options: ScheduleOptions) => Promise<PutScheduleResult>;
  delete: (name: string) => Promise<DeleteScheduleResult>;
  /** Those that the user may configure, without their messages. */
  list: () => Promise<ListSchedulesResult>;
}

export function scheduleCommands(session: () => Session): ScheduleCommands {
  async function submit<Result>(name: string, payload: object, isRepeatable: boolean): Promise<Result> {
    return (await session().outbox.submit({ name, payload, isRepeatable })) as Result;
  }
  return {
    put: async (options) => submit("SCHEDULE_PUT", definitionOf(options), true),
    // A second try would deny what the first has done, or remove what another client has put since.
    delete: (name) => submit("SCHEDULE_DELETE", { name }, false),
    list: () => submit("SCHEDULE_LIST", {}, true),
  };
}

/** Unknown options are passed on, so that the broker refuses a misspelt one. */
function definitionOf({ message, headers, properties = {}, priority, ttlMs, ...rest }: ScheduleOptions): Table {
  const named = Object.entries<unknown>({ ...properties }).map(([name, value]) => [snakeCase(name), value] as const);
  return {
    ...rest,
    ...payloadOf(message),
    properties: { ...Object.fromEntries(named), headers, priority, expiration: ttlMs?.toString() },
  };
}

function payloadOf(message: unknown): Table {
  return message instanceof Uint8Array
    ? { payload: Buffer.from(message).toString("base64"), payloadEncoding: "base64" }
    : { payload: JSON.stringify(message) };
}

function snakeCase(name: string): string {
  return name.replace(/[A-Z]/g, (capital) => `_${capital.toLowerCase()}`);
}
