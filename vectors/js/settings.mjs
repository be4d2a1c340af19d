// Section 2: the settings and their ranges.

/**
 * @typedef {object} Settings
 * @property {boolean} enabled
 * @property {number} maxEntryBytes
 * @property {number} ttlSeconds
 * @property {number} maxEntriesPerAuthor
 * @property {number} publishRatePerMinute
 * @property {number} maxTotalEntries
 * @property {string} evictionPolicy
 * @property {number} clockSkewToleranceSeconds
 */

/** @type {Settings} */
export const DEFAULTS = {
  enabled: false,
  maxEntryBytes: 8192,
  ttlSeconds: 86400,
  maxEntriesPerAuthor: 1,
  publishRatePerMinute: 5,
  maxTotalEntries: 10000,
  evictionPolicy: 'ttl-oldest-then-lru',
  clockSkewToleranceSeconds: 60,
};

/** @param {unknown} value */
const isCount = (value, max = Number.MAX_SAFE_INTEGER) =>
  typeof value === 'number' && Number.isInteger(value) && value >= 1 && value <= max;

/** @type {Record<keyof Settings, (value: unknown) => boolean>} */
const RANGES = {
  enabled: (value) => typeof value === 'boolean',
  maxEntryBytes: (value) => isCount(value, 65536),
  ttlSeconds: isCount,
  maxEntriesPerAuthor: isCount,
  publishRatePerMinute: isCount,
  maxTotalEntries: isCount,
  evictionPolicy: (value) => value === 'ttl-oldest-then-lru',
  clockSkewToleranceSeconds: isCount,
};

/**
 * SET-1.
 * @param {Record<string, unknown>} settings
 */
export function checkSettings(settings) {
  for (const [name, inRange] of Object.entries(RANGES)) {
    if (!inRange(settings[name])) throw new RangeError(`${name} is outside its range`);
  }
}
