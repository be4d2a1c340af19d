// RATE-2 and RATE-3: whom a request is charged to.
import ipaddr from 'ipaddr.js';
import { isIP } from 'node:net';

/** @import { IncomingMessage } from 'node:http' */
/** @typedef {ipaddr.IPv4 | ipaddr.IPv6} Address */

/**
 * `process` turns an IPv4-mapped address into the IPv4 one. By itself it would also take `1.2` or `0x7f`.
 * @param {string} text
 */
const parseAddress = (text) => (isIP(text) ? ipaddr.process(text) : undefined);

export class Sources {
  /** @type {[Address, number][]} */
  #proxies;

  /** @param {string[]} trustedProxies Addresses and prefixes. */
  constructor(trustedProxies) {
    this.#proxies = trustedProxies.map((text) => {
      const address = parseAddress(text);
      return address ? [address, 8 * address.toByteArray().length] : ipaddr.parseCIDR(text);
    });
  }

  /** @param {Address} address */
  #isTrusted(address) {
    return this.#proxies.some(([prefix, bits]) => prefix.kind() === address.kind() && address.match(prefix, bits));
  }

  /** @param {IncomingMessage} request */
  of(request) {
    let client = parseAddress(request.socket.remoteAddress ?? '');
    if (!client) return 'gone';
    const hops = String(request.headers['x-forwarded-for'] ?? '').split(','); // Node has joined repeated headers.
    while (this.#isTrusted(client)) {
      const next = parseAddress(hops.pop()?.trim() ?? '');
      if (!next) break;
      client = next;
    }
    return client.toByteArray().slice(0, 8).join('.'); // All of IPv4, or the /64.
  }
}
