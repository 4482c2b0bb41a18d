import { isIPv6 } from "node:net";

export interface Address {
  host: string;
  port: number;
}

const HOST_AND_PORT = /^(?:\[(?<ipv6>[^\]]+)\]|(?<name>[\w.-]+))(?::(?<port>\d+))?$/;

/** Reads `host`, `host:port` or `[ipv6]:port`. */
export function parseAddress(text: string, defaultPort: number): Address | undefined {
  const trimmed = text.trim();
  const parts = HOST_AND_PORT.exec(isIPv6(trimmed) ? `[${trimmed}]` : trimmed)?.groups;
  const host = parts?.ipv6 ?? parts?.name;
  const port = Number(parts?.port ?? defaultPort);
  if (host === undefined || (parts?.ipv6 !== undefined && !isIPv6(host))) return undefined;
  return port >= 1 && port <= 65_535 ? { host, port } : undefined;
}

export function formatAddress({ host, port }: Address): string {
  return isIPv6(host) ? `[${host}]:${port}` : `${host}:${port}`;
}

/** The nodes to try: those that the application gave, and those that the cluster named last. */
export class AddressBook {
  readonly #given: readonly Address[];
  #candidates: readonly Address[];

  constructor(given: readonly Address[]) {
    this.#given = given;
    this.#candidates = distinct(given);
  }

  get candidates(): readonly Address[] {
    return this.#candidates;
  }

  /** The node in use goes last, because the book is next opened when that node has failed. */
  noteLogin(current: Address, otherNodes: readonly string[]): void {
    const learned = otherNodes.flatMap((node) => parseAddress(node, current.port) ?? []);
    const others = [...this.#given, ...learned].filter((other) => formatAddress(other) !== formatAddress(current));
    this.#candidates = distinct([...others, current]);
  }
}

function distinct(addresses: readonly Address[]): Address[] {
  return [...new Map(addresses.map((address) => [formatAddress(address), address])).values()];
}
