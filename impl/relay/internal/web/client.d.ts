/**
 * Says whether a JSON record is well formed and signed by its author (REC-1 to REC-5), whatever its
 * age. It rejects only where WebCrypto or its Ed25519 is missing.
 * @param {unknown} record
 * @returns {Promise<boolean>}
 */
export function verify(record: unknown): Promise<boolean>;
/**
 * Reads the text of a key file: 64 hex digits, libsodium's 128, or PKCS #8 in PEM.
 * @param {string} text
 * @returns {Promise<Key>}
 */
export function importKey(text: string): Promise<Key>;
/**
 * Signs a payload (REC-3). Use the key for nothing else: the digest has no domain label.
 * @param {Key} key
 * @param {string | Uint8Array} payload
 * @param {number} [timestamp] Unix seconds. The default is now.
 * @returns {Promise<SignedRecord>}
 */
export function sign(key: Key, payload: string | Uint8Array, timestamp?: number): Promise<SignedRecord>;
export function payloadBytes(record: SignedRecord): Uint8Array;
export function payloadText(record: SignedRecord): string;
export function generateSecret(): string;
/**
 * What one relay sent, by CLI-1.
 * @typedef {{relay: string, entries: Entry[], dropped: Drop[], cursor: string, error?: Error}} Haul
 * @private
 */
/** One or more relays, read as one directory. No one of them can hide what an honest one has. */
export class Directory {
    /**
     * @param {string | URL | (string | URL)[]} relays Base URLs. One that is named twice counts once.
     * @param {Options} [options]
     */
    constructor(relays: string | URL | (string | URL)[], options?: Options);
    /**
     * Gives every offer, or those signed after `since`, in Unix seconds. If fewer than `minRelays`
     * answer, it rejects with an AggregateError of their failures.
     * @param {Query & {since?: number}} [query]
     * @returns {Promise<Listing>}
     */
    list(query?: Query & {
        since?: number;
    }): Promise<Listing>;
    /**
     * Is `list` for one author, whose offer, if there is one, is `offers[0]`.
     * @param {string} author
     * @param {{signal?: AbortSignal}} [query]
     * @returns {Promise<Listing>}
     */
    get(author: string, { signal }?: {
        signal?: AbortSignal;
    }): Promise<Listing>;
    /**
     * Gives the offers that are held, oldest first, and then each change, until the signal or the loop
     * ends. After any failure it reconnects, and misses nothing that a relay still holds. While fewer
     * than `minRelays` are up, it gives no records.
     * @param {Query} [query]
     * @returns {AsyncGenerator<WatchEvent, void>}
     */
    watch(query?: Query): AsyncGenerator<WatchEvent, void>;
    /**
     * Signs a payload above what any relay holds of the author (CLI-3), and sends that one record to
     * all. If none takes it, it rejects with an Error that has the `answers`.
     * @param {Key} key
     * @param {string | Uint8Array} payload
     * @param {{signal?: AbortSignal}} [how]
     * @returns {Promise<{record: SignedRecord, answers: Answer[]}>}
     */
    publish(key: Key, payload: string | Uint8Array, { signal }?: {
        signal?: AbortSignal;
    }): Promise<{
        record: SignedRecord;
        answers: Answer[];
    }>;
    /**
     * Says that the author offers nothing (CLI-6). It is `publish` of an empty payload.
     * @param {Key} key
     * @param {{signal?: AbortSignal}} [how]
     */
    withdraw(key: Key, how?: {
        signal?: AbortSignal;
    }): Promise<{
        record: SignedRecord;
        answers: Answer[];
    }>;
    #private;
}
/**
 * A verified record, with what it takes to rank it.
 */
export type Entry = {
    record: SignedRecord;
    digest: string;
    timestamp: number;
    size: number;
};
/**
 * A verified record, with what it takes to rank it.
 */
export type Mark = {
    digest: string;
    timestamp: number;
};
/**
 * One call's use of one relay. `heard` is told whenever bytes arrive, and `busy` when the client
 * turns to work of its own, which is no silence of the relay's.
 */
export type Line = {
    relay: string;
    signal: AbortSignal;
    heard?: () => void;
    busy?: () => void;
};
/**
 * A record in its JSON form (ENC-6).
 */
export type SignedRecord = {
    /**
     * The author's key, in hex.
     */
    authorPubkey: string;
    /**
     * Unix seconds.
     */
    timestamp: number;
    /**
     * Base64. `payloadText` and `payloadBytes` decode it.
     */
    payload: string;
    /**
     * Hex.
     */
    signature: string;
};
export type Key = {
    /**
     * The public key, in hex.
     */
    author: string;
    secret: Parameters<typeof crypto.subtle.sign>[1];
};
export type Options = {
    /**
     * Says whether a verified
     * record is a real offer; throwing says no. One that is not still ends its author's older offers.
     */
    validate?: ((record: SignedRecord) => boolean | Promise<boolean>) | undefined;
    /**
     * How many relays must answer a read. The default is 1.
     */
    minRelays?: number | undefined;
    /**
     * The greatest age to accept. The default is a day.
     */
    ttlSeconds?: number | undefined;
    /**
     * How far ahead a timestamp may not be. The default is 60.
     */
    toleranceSeconds?: number | undefined;
    /**
     * How long any one answer may take. The default is 30.
     */
    timeoutSeconds?: number | undefined;
    /**
     * How long a relay may be silent once enough others have
     * answered. The default is 3.
     */
    patienceSeconds?: number | undefined;
    /**
     * The most records that one relay's list may have: 2,000,000.
     */
    maxListRecords?: number | undefined;
    /**
     * The most bytes of payloads that it may have: 1 GiB.
     */
    maxListBytes?: number | undefined;
    /**
     * How long it may take: 600.
     */
    maxListSeconds?: number | undefined;
    /**
     * The clock, in milliseconds. The default is `Date.now`.
     */
    now?: (() => number) | undefined;
};
/**
 * Something that a relay sent and that is no offer. A forged one may be of any shape.
 */
export type Drop = {
    reason: "forged";
    record: unknown;
} | {
    reason: "expired" | "ahead" | "unasked" | "invalid" | "superseded";
    record: SignedRecord;
};
/**
 * How one relay's answer differs from the merged records.
 */
export type Report = {
    relay: string;
    /**
     * Why its answer is missing or cut short. What it sent until then was merged.
     */
    error?: Error | undefined;
    dropped: Drop[];
    /**
     * The merged records of authors that it has nothing else of.
     */
    lacked: SignedRecord[];
    /**
     * The merged records that supersede one that it sent.
     */
    lagged: SignedRecord[];
};
export type Listing = {
    /**
     * Newest first.
     */
    offers: SignedRecord[];
    /**
     * The last word of each author who has withdrawn.
     */
    withdrawn: SignedRecord[];
    /**
     * One for each relay.
     */
    reports: Report[];
};
/**
 * A relay's answer to a publish (PUB-18). If none came, the status is `unavailable`.
 */
export type Answer = {
    relay: string;
    ok: boolean;
    status: string;
    message: string;
    retryAfterSeconds?: number;
};
/**
 * `offer`: the record is its author's newest. `withdrawn`: so is this one, which is empty or which
 * `validate` refused, so forget the author's offer. `listed`: all that was held has been given.
 * `up` and `down`: a relay's feed is being read, or is not; `down` comes once for each outage.
 */
export type WatchEvent = {
    type: "offer" | "withdrawn";
    record: SignedRecord;
} | {
    type: "listed";
} | ({
    type: "dropped";
    relay: string;
} & Drop) | {
    type: "up";
    relay: string;
} | {
    type: "down";
    relay: string;
    error: Error;
};
export type Query = {
    /**
     * Only the records of these keys.
     */
    authors?: string[] | undefined;
    /**
     * Stops the call.
     */
    signal?: AbortSignal | undefined;
    /**
     * Is told how many records have been read so far.
     */
    onProgress?: ((verified: number) => void) | undefined;
};
/**
 * What one relay sent, by CLI-1.
 */
export type Haul = {
    relay: string;
    entries: Entry[];
    dropped: Drop[];
    cursor: string;
    error?: Error;
};
export type News = Omit<Haul, "cursor">;
