import { type Address, parseAddress } from "./address.js";
import { type Backoff, DEFAULT_BACKOFF } from "./backoff.js";
import { type OpenSocket, readTransport, type TlsOptions } from "./transport.js";

/** Times are in milliseconds, except `heartbeat`. */
export interface PosternOptions {
  host?: string;
  /** For each host that names none; 5678 by default. */
  port?: number;
  /** More nodes, as `host` or `host:port`, tried in order. */
  hosts?: readonly string[];
  username: string;
  password: string;
  clientName?: string;
  vhost?: string;
  /** `true`, or the options of Node's `tls.connect`, for every node; false by default. */
  tls?: boolean | TlsOptions;
  /** For reaching one node and logging in; 10,000 by default. */
  connectTimeout?: number;
  /** From a call to its answer, any reconnection included; 30,000 by default. */
  requestTimeout?: number;
  /** In seconds; 10 by default, and 0 for none. Either side hangs up after twice as much silence. */
  heartbeat?: number;
  /** From 16 KiB to 16 MiB; 1 MiB by default. */
  maxFrameSize?: number;
  /** The most memory for commands that await their answers; 64 MiB by default. */
  maxBufferedBytes?: number;
  /** Whether to fall back on the addresses that the cluster advertises; true by default. */
  discoverNodes?: boolean;
  reconnect?: boolean | ReconnectOptions;
  /** Whether to repeat a publish that has no `idempotencyKey` and lost its answer; true by default. */
  resendUnconfirmed?: boolean;
}

export interface ReconnectOptions extends Partial<Backoff> {
  /** Rounds of all the nodes before the client gives up; without end by default. */
  maxAttempts?: number;
}

type Defaulted = Required<Omit<PosternOptions, "host" | "port" | "hosts" | "password" | "reconnect" | "tls">>;

export interface Settings extends Defaulted {
  addresses: Address[];
  /** A function, so that no dump of the settings shows it. */
  revealPassword: () => string;
  openSocket: OpenSocket;
  reconnect: Required<ReconnectOptions> | false;
}

const KIB = 1024;
const MIB = 1024 * KIB;
/** Node fires a longer timer at once. */
const LONGEST_TIMER = 2 ** 31 - 1;

/** No error repeats a value, in case a password was put in the wrong place. */
export function readSettings(options: PosternOptions): Settings {
  const password = text("password", options.password);
  return {
    addresses: readAddresses(options),
    username: text("username", options.username),
    revealPassword: () => password,
    openSocket: readTransport(options.tls ?? false),
    clientName: options.clientName ?? "postern-node",
    vhost: options.vhost ?? "/",
    connectTimeout: integer("connectTimeout", options.connectTimeout ?? 10_000, 1, LONGEST_TIMER),
    requestTimeout: integer("requestTimeout", options.requestTimeout ?? 30_000, 1, LONGEST_TIMER),
    heartbeat: integer("heartbeat", options.heartbeat ?? 10, 0, 3600),
    maxFrameSize: integer("maxFrameSize", options.maxFrameSize ?? MIB, 16 * KIB, 16 * MIB),
    maxBufferedBytes: integer("maxBufferedBytes", options.maxBufferedBytes ?? 64 * MIB, 1, Number.MAX_SAFE_INTEGER),
    discoverNodes: options.discoverNodes ?? true,
    reconnect: readReconnect(options.reconnect ?? true),
    resendUnconfirmed: options.resendUnconfirmed ?? true,
  };
}

function readAddresses({ host, hosts = [], port = 5678 }: PosternOptions): Address[] {
  // A port often comes straight from an environment variable.
  const defaultPort = integer("port", typeof port === "string" ? Number(port) : port, 1, 65_535);
  const given = (host === undefined ? [] : [host]).concat(hosts);
  if (given.length === 0) throw new TypeError("host or hosts is required");
  return given.map((entry) => {
    const address = parseAddress(text("a host", entry), defaultPort);
    if (!address) throw new TypeError("a host must have the form host, host:port or [ipv6]:port");
    return address;
  });
}

function readReconnect(reconnect: boolean | ReconnectOptions): Settings["reconnect"] {
  if (reconnect === false) return false;
  const { initialDelay, maxDelay, maxAttempts = Infinity }: ReconnectOptions = reconnect === true ? {} : reconnect;
  return {
    initialDelay: integer("initialDelay", initialDelay ?? DEFAULT_BACKOFF.initialDelay, 1, LONGEST_TIMER),
    maxDelay: integer("maxDelay", maxDelay ?? DEFAULT_BACKOFF.maxDelay, 1, LONGEST_TIMER),
    maxAttempts: maxAttempts === Infinity ? Infinity : integer("maxAttempts", maxAttempts, 1, Number.MAX_SAFE_INTEGER),
  };
}

function text(name: string, value: unknown): string {
  if (typeof value !== "string" || value === "") throw new TypeError(`${name} must be a string that is not empty`);
  return value;
}

function integer(name: string, value: number, min: number, max: number): number {
  if (Number.isInteger(value) && value >= min && value <= max) return value;
  throw new RangeError(`${name} must be a whole number from ${min} to ${max}`);
}
