import type { Session } from "./session.js";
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
    declare: (options) => add(session, "QUEUE_DECLARE", options, ({ topology }, sent) => topology.noteQueue(sent)),
    delete: (queueName) =>
      remove(session, "QUEUE_DELETE", { queueName }, ({ topology, consumers }) => {
        topology.forgetQueue(queueName);
        consumers.noteQueueDeleted(queueName);
      }),
  };
}

export function exchangeCommands(session: () => Session): ExchangeCommands {
  return {
    declare: (options) =>
      add(session, "EXCHANGE_DECLARE", options, ({ topology }, sent) => topology.noteExchange(sent)),
    delete: (exchangeName) =>
      remove(session, "EXCHANGE_DELETE", { exchangeName }, ({ topology }) => topology.forgetExchange(exchangeName)),
    bind: (options) => add(session, "BIND", options, ({ topology }, sent) => topology.noteBinding(sent)),
    unbind: (options) => remove(session, "UNBIND", options, ({ topology }, sent) => topology.forgetBinding(sent)),
  };
}

type Change = <Options extends object, Result>(
  session: () => Session,
  name: string,
  options: Options,
  onDone: (session: Session, sent: Options) => void,
) => Promise<Result>;

const add = change({ isRepeatable: true });
/** A second try could remove what another client has made since. */
const remove = change({ isRepeatable: false });

function change({ isRepeatable }: { isRepeatable: boolean }): Change {
  return async (openSession, name, options, onDone) => {
    const session = openSession();
    // A copy, which the caller's later changes do not reach.
    const payload = JSON.parse(JSON.stringify(options)) as typeof options;
    const onAnswer = (): void => onDone(session, payload);
    return session.outbox.submit({ name, payload, onAnswer, isRepeatable }) as Promise<never>;
  };
}
