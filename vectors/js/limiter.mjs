// Section 5: the rate limit.

const WINDOW_SECONDS = 60;
const MAX_SOURCES = 65536;

export class Limiter {
  /** @type {Map<string, number[]>} Each source's attempts, oldest first. The latest to attempt is last. */
  #sources = new Map();
  /** @type {number[]} The attempts of untracked sources. */
  #shared = [];
  #lastNow = -Infinity;
  #quota;

  /** @param {number} quota */
  constructor(quota) {
    this.#quota = quota;
  }

  /**
   * Counts an attempt, if the source has quota left (RATE-1).
   * @param {string} source
   * @param {number} now
   * @returns {number} 0 if it had, and otherwise the seconds to wait.
   */
  attempt(source, now) {
    // RATE-5
    if (now < this.#lastNow) {
      this.#sources.clear();
      this.#shared = [];
    }
    this.#lastNow = now;

    /** @param {number} time */
    const counts = (time) => now - time < WINDOW_SECONDS;
    for (const [name, times] of this.#sources) {
      if (times.some(counts)) break;
      this.#sources.delete(name);
    }

    // RATE-4: an untracked source starts with the shared attempts, and adds to them if the table is full.
    const attempts = (this.#sources.get(source) ?? this.#shared).filter(counts);
    if (attempts.length >= this.#quota) return WINDOW_SECONDS - (now - attempts[0]);
    attempts.push(now);
    this.#sources.delete(source);
    if (this.#sources.size < MAX_SOURCES) this.#sources.set(source, attempts);
    else this.#shared = attempts;
    return 0;
  }
}
