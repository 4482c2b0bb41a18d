import { connect as connectPlain, isIP, type Socket } from "node:net";
import { checkServerIdentity, type ConnectionOptions, connect, createSecureContext, type SecureContext } from "node:tls";

import type { Address } from "./address.js";

const ENDPOINT_OPTIONS = ["host", "port", "path", "socket"] as const;
const KEEPALIVE_DELAY = 30_000;

/** The options of Node's `tls.connect`, less those that say where to connect. */
export type TlsOptions = Omit<ConnectionOptions, (typeof ENDPOINT_OPTIONS)[number]>;

export type OpenSocket = (address: Address) => Socket;

/** Reads the `tls` option. */
export function readTransport(tls: unknown): OpenSocket {
  const open = tls === false ? connectPlain : secureTransport(readTlsOptions(tls));
  // Not as options, which `tls.connect` ignores.
  return (address) => open(address).setNoDelay(true).setKeepAlive(true, KEEPALIVE_DELAY);
}

function readTlsOptions(tls: unknown): TlsOptions {
  if (tls === true) return {};
  if (typeof tls !== "object" || tls === null || Symbol.iterator in tls) {
    throw new TypeError("tls must be true, false or an object of TLS options");
  }
  // An `undefined` would replace Node's default.
  const isKept = ([name, value]: [string, unknown]): boolean =>
    value !== undefined && !ENDPOINT_OPTIONS.some((endpoint) => endpoint === name);
  const options: Record<string, unknown> = Object.fromEntries(Object.entries(tls).filter(isKept));
  if (typeof (options.servername ?? "") !== "string") throw new TypeError("tls.servername must be a string");
  return options;
}

function secureTransport(options: TlsOptions): OpenSocket {
  const secureContext = options.secureContext ?? loadContext(options);
  const check = options.checkServerIdentity ?? checkServerIdentity;
  return ({ host, port }) => {
    const name = options.servername ?? host;
    return connect({
      ...options,
      host,
      port,
      secureContext,
      // Node sends no SNI unless told to. RFC 6066 allows neither an IP address nor a final dot in it.
      servername: isIP(name) ? "" : name.replace(/\.$/, ""),
      checkServerIdentity: (_, certificate) => check(name === "" ? host : name, certificate),
    });
  };
}

/** Once for all connections, so that a bad option fails in the constructor. */
function loadContext(options: TlsOptions): SecureContext {
  try {
    return createSecureContext(options);
  } catch (error) {
    // eslint-disable-next-line preserve-caught-error -- Node's message can repeat a key or a passphrase.
    throw new TypeError(`tls has an option that Node refuses: ${(error as NodeJS.ErrnoException).code ?? "invalid"}`);
  }
}
