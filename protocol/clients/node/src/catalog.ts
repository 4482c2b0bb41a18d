import type { Session } from "./session.js";
import type { Topology } from "./topology.js";
import type {
  BindingOptions,
  BindResult,
  DeclareExchangeResult,
  DeclareQueueResult,
  DeleteExchangeResult,
  DeleteQueueResult,
  ExchangeDeclareOptions,
  QueueDeclareOptions,
  UnbindResult,
} from "./types.js";

export interface QueueCommands {
  declare: (options: QueueDeclareOptions) => Promise<DeclareQueueResult>;
  delete: (queueName: string) => Promise<DeleteQueueResult>;
}

export interface ExchangeCommands {
  declare: (options: ExchangeDeclareOptions) => Promise<DeclareExchangeResult>;
  delete: (exchangeName: string) => Promise<DeleteExchangeResult>;
  bind: (options: BindingOptions) => Promise<BindResult>;
  unbind: (options: BindingOptions) => Promise<UnbindResult>;
}

export function queueCommands(session: () => Session): QueueCommands {
  return {
    declare: async (options) => {
      const payload = asSent(options);
      return add(session(), "QUEUE_DECLARE", payload, (topology) => topology.noteQueue(payload));
    },
    delete: async (queueName) =>
      remove(session(), "QUEUE_DELETE", { queueName }, (topology) => topology.forgetQueue(queueName)),
  };
}

export function exchangeCommands(session: () => Session): ExchangeCommands {
  return {
    declare: async (options) => {
      const payload = asSent(options);
      return add(session(), "EXCHANGE_DECLARE", payload, (topology) => topology.noteExchange(payload));
    },
    delete: async (exchangeName) =>
      remove(session(), "EXCHANGE_DELETE", { exchangeName }, (topology) => topology.forgetExchange(exchangeName)),
    bind: async (options) => {
      const payload = asSent(options);
      return add(session(), "BIND", payload, (topology) => topology.noteBinding(payload));
    },
    unbind: async (options) => {
      const payload = asSent(options);
      return remove(session(), "UNBIND", payload, (topology) => topology.forgetBinding(payload));
    },
  };
}

type Note = (topology: Topology) => void;

function add<Result>({ outbox, topology }: Session, name: string, payload: object, note: Note): Promise<Result> {
  return outbox.submit({ name, payload, onAnswer: () => note(topology), isRepeatable: true }) as Promise<Result>;
}

/** Never repeated: a second try could remove what another client has made since. */
function remove<Result>({ outbox, topology }: Session, name: string, payload: object, note: Note): Promise<Result> {
  return outbox.submit({ name, payload, onAnswer: () => note(topology) }) as Promise<Result>;
}

/** A copy of what the broker sees, which the caller's later changes do not reach. */
function asSent<Options extends object>(options: Options): Options {
  return JSON.parse(JSON.stringify(options)) as Options;
}
