package main

func edit(parts ...string) []string { return parts }

var (
	seenSignature = edit(
		"directory.mjs", "const PAGE_BYTES", "const seen = new Set();\nconst PAGE_BYTES",
		"directory.mjs", "if (!verify(record)) return", "if (!seen.has(toHex(record.signature)) && !(verify(record) && seen.add(toHex(record.signature)))) return")
	endlessEpoch = edit("store.mjs", "this.#epochs[index + 1]?.begins ?? this.end", "this.end")
	oneFeed      = edit("directory.mjs", " || bytes >= PAGE_BYTES", "")
)

// wrongRelays has at least one entry for each check of --serve that a relay without optional features can fail.
var wrongRelays = []wrongRelay{
	// Signatures and forms.
	{"trusts a signature that it has seen", "PUB-6", "a signature that was seen", seenSignature},
	{"trusts a signature that it has seen, in its adapter", "PUB-6", "--exec does not vouch", seenSignature},
	{"leaves small orders to its library", "REC-4", "the strict rule", edit("record.mjs", "SMALL_ORDER.has(toHex(y)) || ", "")},
	{"takes only the standard base64", "ENC-7", "every form that a reader must accept", edit("json.mjs", "[A-Za-z0-9+/_-]", "[A-Za-z0-9+/]")},
	{"lets Buffer.from read hex", "REC-1", "malformed bodies", edit("json.mjs", "text.length !== 2 * length || !/^[0-9a-f]*$/i.test(text)", "Buffer.from(text, 'hex').length !== length")},
	{"lets Number read parameters", "HTTP-1", "malformed parameters", edit("http.mjs", "!/^[0-9]+$/.test(text) || ", "")},
	{"lets bytes follow a message", "ENC-3", "malformed messages", edit("cbor.mjs", "if (offset !== data.length)", "if (false)")},
	{"calls what it cannot read unavailable", "PUB-16", "malformed messages", edit("connection.mjs", "status: 'malformed'", "status: 'unavailable'")},
	{"writes its keys as bytes", "WS-3", "answered in order", edit("messages.mjs",
		"Object.fromEntries(Object.entries(value).filter(([, member]) => member !== undefined))",
		"new Map(Object.entries(value).filter(([, member]) => member !== undefined).map(([key, member]) => [Buffer.from(key), member]))")},
	{"ignores text messages", "WS-6", "a text message", edit("websocket.mjs", "    if (waiting.push(", "    if (!isBinary) return socket.close(1003);\n    if (waiting.push(")},
	{"looks for cbor anywhere in Accept", "HTTP-2", "Accept prefers", edit("http.mjs", "weight(accept, CBOR) > weight(accept, JSON_TYPE)", "accept.includes(CBOR)")},
	{"ignores wildcards in Accept", "HTTP-2", "Accept prefers", edit("http.mjs", "[type, 'application/*', '*/*']", "[type]")},
	{"reads Content-Type by its prefix", "HTTP-2", "malformed bodies", edit("http.mjs", "mediaType(request.headers['content-type'] ?? '') === CBOR", "(request.headers['content-type'] ?? '').startsWith(CBOR)")},
	{"has no CORS on its event stream", "HTTP-4", "any origin", edit("http.mjs", "  response.writeHead(200, { 'Content-Type': 'text/event-stream'", "  response.removeHeader('Access-Control-Allow-Origin');\n  response.writeHead(200, { 'Content-Type': 'text/event-stream'")},
	{"answers 200 for an unknown author", "HTTP-1", "an unknown author", edit("http.mjs", "records.length > 0 ? 200 : 404", "200")},
	{"allows a byte more of payload", "PUB-3", "a long payload", edit("directory.mjs", "> this.settings.maxEntryBytes", "> this.settings.maxEntryBytes + 1")},
	{"leaves its clock out of a refusal", "PUB-18", "outside the window", edit("directory.mjs", "now: this.clock(), toleranceSeconds", "now: 1, toleranceSeconds")},
	{"closes on a long message without a result", "LIM-1", "the longest message", edit("websocket.mjs", "  WebSocket: Socket,\n", "")},
	{"believes Content-Length", "LIM-1", "the longest body", edit("http.mjs", "if (length > MAX_MESSAGE_BYTES)", "if (request.headers['content-length'] > MAX_MESSAGE_BYTES)")},
	{"reads only the first chunk of a body", "LIM-1", "a record of the longest body", edit("http.mjs", "Buffer.concat(chunks)", "chunks[0] ?? Buffer.alloc(0)")},

	// The directory, and time.
	{"lets the higher digest win", "PUB-9", "each row of the table", edit("directory.mjs", "fresh < twin.digest", "fresh > twin.digest")},
	{"does not write down what it evicts", "RUN-1", "what is evicted stays gone", edit("journal.mjs", "JSON.stringify({ ...rest,", "JSON.stringify({ ...rest, remove: undefined,")},
	{"counts no get as a use", "EVI-2", "get is a use", edit("directory.mjs", "for (const entry of entries) this.store.use(entry); // EVI-2", "")},
	{"drops since over HTTP", "LIST-1", "since, limit and cursors", edit("http.mjs", "{ since, limit, cursor", "{ limit, cursor")},
	{"evicts while it is disabled", "RUN-3", "lower caps for good", edit("directory.mjs", "    if (settings.enabled) {\n", "    {\n")},
	{"evicts visible records before hidden ones", "EVI-3", "a lower tolerance hides", edit("directory.mjs", "return [...hidden.reverse(), ...sorted.filter((entry) => !this.#isAhead(entry.record))];", "return sorted;")},
	{"rounds its clock to the nearest second", "PUB-4", "the window ends at the second", edit("server.mjs", "Math.floor(Date.now() / 1000)", "Math.round(Date.now() / 1000)")},
	{"ends a life a second early", "TIME-1", "the last second of its life", edit("directory.mjs", "> this.settings.ttlSeconds", ">= this.settings.ttlSeconds")},
	{"lets a cursor pass a hidden record", "LIST-3", "once its time has come", edit("directory.mjs", "hidden ? hidden.position - 1 : this.store.end", "this.store.end")},
	{"keeps an expired record whose place it gave away", "TIME-3", "--exec does not come back", edit("directory.mjs", "const expired = this.#expired();", "const expired = [];")},

	// Quotas.
	{"starts a new minute for all attempts at once", "RATE-1", "counts for 60 seconds", edit("limiter.mjs", "(this.#sources.get(source) ?? this.#shared).filter(counts)", "[...(this.#sources.get(source)?.every(counts) ? this.#sources.get(source) : [])]")},
	{"has a quota for each route", "RATE-2", "one quota covers every route", edit("websocket.mjs", "serve(relay, socket, source));", "serve(relay, socket, `ws ${source}`));")},
	{"takes the leftmost forwarded address", "RATE-3", "a trusted proxy names", edit("source.mjs", "hops.pop()", "hops.shift()")},
	{"counts IPv6 addresses apart", "RATE-2", "a trusted proxy names", edit("source.mjs", ".slice(0, 8)", "")},
	{"finds the client once for each connection", "RATE-3", "a proxy's connection", edit("http.mjs", "const source = relay.sources.of(request);", "const source = (request.socket.source ??= relay.sources.of(request));")},
	{"forgets the oldest of 1,000 sources", "RATE-4", "many sources", edit("limiter.mjs", "    this.#sources.delete(source);\n", "    this.#sources.delete(source);\n    if (this.#sources.size >= 1000) this.#sources.delete(this.#sources.keys().next().value);\n")},

	// Feeds.
	{"sends its backlog as one feed", "WS-5", "long payloads", oneFeed},
	{"sends its backlog as one feed, in its adapter", "WS-5", "--exec split into feeds", oneFeed},
	{"pushes only with its heartbeat", "SUB-2", "as it is stored", edit("relay.mjs", "this.#subscriptions.forEach((wake) => wake())", "{}")},
	{"lets the parameter override Last-Event-ID", "HTTP-3", "resumes from each", edit("http.mjs", "String(request.headers['last-event-id'] ?? '') || query.get('cursor')", "query.get('cursor') || request.headers['last-event-id']")},
	{"keeps the first id for a second subscription", "WS-5", "a second subscribe", edit("connection.mjs", "this.subscription = {", "this.subscription ??= {")},
	{"gives each feed the cursor of the end", "WS-3", "long payloads", edit("connection.mjs", "      cursor: store.cursorAt(page.position),\n", "      cursor: store.cursorAt(page.entries.length ? store.end : page.position),\n")},
	{"has no highest limit", "LIST-2", "1,001 records", edit("connection.mjs", "Math.min(limit, MAX_LIMIT)", "limit")},
	{"cuts a get short in silence", "GET-1", "says that there are more", edit("directory.mjs", ".reverse().map((entry) => entry.record)", ".reverse().slice(0, 50).map((entry) => entry.record)")},
	{"says of every get that there is more", "GET-2", "an unknown author", edit("http.mjs", "{ records });", "{ records, more: true });")},
	{"beats every 20 seconds", "SUB-4", "idle subscriptions", edit("relay.mjs", "10_000", "20_000")},
	{"counts duplicates as rejected", "HTTP-5", "/status counts", edit("directory.mjs", " else if (result.status !== 'duplicate') {", " else {")},

	// Restarts and the disk.
	{"takes a fraction for a setting", "SET-1", "outside its range stops", edit("settings.mjs", "Number.isInteger(value) && ", "")},
	{"is enabled unless told otherwise", "HTTP-5", "left out has its default", edit("settings.mjs", "enabled: false", "enabled: true")},
	{"is healthy while it is disabled", "HTTP-1", "a disabled relay", edit("http.mjs", "directory.settings.enabled ? 200 : 503", "200")},
	{"remembers only its last epoch", "FEED-3", "across kills and stops", edit("store.mjs", "slice(-1001)", "slice(-1)")},
	{"takes the end of the feed from its records", "FEED-1", "not used again", edit("store.mjs", "end, add?.position ?? 0, epoch?.begins ?? 0)", "add?.position ?? 0)")},
	{"names its epochs by counting", "FEED-4", "before a wipe", edit("store.mjs", "toHex(randomBytes(12))", "String(this.#epochs.length)")},
	{"ignores where an epoch ended", "FEED-4", "once that is restored", endlessEpoch},
	{"ignores where an epoch ended, in its adapter", "FEED-4", "--exec once that is restored", endlessEpoch},
	{"judges a cursor by its position alone", "FEED-4", "brings back a replaced record", edit("store.mjs", "endWhenIssued <= end && position <= endWhenIssued", "position <= end")},
	{"writes behind its answers", "PUB-15", "a kill right after", edit("journal.mjs", "fs.appendFileSync(file, encode(change));", "setTimeout(() => fs.appendFileSync(file, encode(change)), change.add ? 5000 : 0);")},
	{"writes in batches", "PUB-15", "a kill under load", edit("journal.mjs", "fs.appendFileSync(file, encode(change));", "if ((this.batch ??= []).push(encode(change)) >= 23 || !change.add) fs.appendFileSync(file, this.batch.splice(0).join(''));")},
	{"numbers its records anew when it compacts", "FEED-3", "after many replacements", edit("store.mjs", "({ position, record }) => ({ add: { position, record } })", "({ record }, i) => ({ add: { position: i + 1, record } })")},
	{"only logs a failed write", "PUB-15", "a write that fails", edit("journal.mjs", "      this.#limit = 0; //", "      return console.error(cause); //")},
	{"does not check what it reads", "LIM-4", "a damaged record", edit("journal.mjs", "line.slice(0, 16) !== checksum(text)", "!text.endsWith('}')")},

	// Concurrency and limits.
	{"parts the check from the write", "G-6", "one order of operations", edit(
		"http.mjs", "    sendResult(response, directory.publish(cbor ? readRecord(parse(body)) : readJsonRecord(body), source));",
		"    const record = cbor ? readRecord(parse(body)) : readJsonRecord(body);\n"+
			"    const fresh = ![...directory.store.entries.values()].some((e) => Buffer.compare(e.record.signature, record.signature) === 0);\n"+
			"    await new Promise((later) => setTimeout(later, 50));\n"+
			"    const result = directory.publish(record, source);\n"+
			"    sendResult(response, fresh && result.status === 'duplicate' ? { ...result, status: 'stored' } : result);")},
	{"counts an attempt once it is done", "RATE-1", "do not pass the quota", edit("limiter.mjs", "    attempts.push(now);\n", "    setTimeout(() => this.#sources.get(source)?.push(now), 500);\n")},
	{"answers the short requests first", "WS-4", "take effect in order", edit("websocket.mjs", "    if (waiting.push(", "    if (data.length > 50_000) return setTimeout(() => send(connection.receive(data, source)), 500);\n    if (waiting.push(")},
	{"loses what is stored while a feed is on its way", "G-7", "readers who join", edit("websocket.mjs", "return message && send(message);",
		"return message && send(message).then(() => new Promise((later) => setTimeout(later, 100))).then(() => { connection.subscription.position = Math.max(connection.subscription.position, relay.directory.store.end - 1); });")},
	{"feeds its subscribers one after another", "LIM-3", "clients that stall", edit("relay.mjs", "        await sent;\n", "        await (this.turn = Promise.all([this.turn, sent]));\n")},
	{"has no listener for a socket's errors", "LIM-3", "rude clients", edit("websocket.mjs", "  socket.on('error', () => {});", "")},
	{"does not keep the limit that it names", "LIM-2", "past its bounds", edit("relay.mjs", "if (count >= LIMITS.maxConnectionsPerSource) return false;", "")},

	// Replication.
	{"holds peers to the window of clients", "REP-3", "a peer's records are judged", edit("directory.mjs", "!replicated && now", "now")},
	{"gives a tie to the peer", "REP-4", "a tie evicts nothing", edit("directory.mjs", "replicated ? lead > 0 : lead >= 0", "lead >= 0")},
	{"saves its cursor before the records", "REP-6", "read whole, through kills", edit("follower.mjs", "    for (const event of reply.events) this.#take(event);\n",
		"    reply.events.forEach((event, i) => setTimeout(() => this.#directory.publish(event.record, null), 50 * i));\n")},
	{"trusts its peers", "REP-10", "forging peers", edit("directory.mjs", "if (!verify(record))", "if (!replicated && !verify(record))")},
	{"dies of a peer's malformed message", "REP-10", "forging peers", edit("follower.mjs", "end(error); // REP-10", "throw error;")},
	{"waits for the first deferred record only", "REP-7", "read again when its time comes", edit("follower.mjs", "Math.min(due, this.#deferred?.due ?? due)", "this.#deferred?.due ?? due")},
	{"saves a cursor past a deferred record", "REP-7", "not lost in a restart", edit("follower.mjs", "cursor: this.#deferred?.before ?? this.#cursor, settings", "cursor: this.#cursor, settings")},
	{"keeps its cursors in memory", "REP-6", "a durable cursor", edit("follower.mjs", "store.commit({ bookmark });", "return;")},
	{"keeps its cursors when its settings change", "REP-8", "a durable cursor", edit("follower.mjs", "if (bookmark?.settings === this.#settings)", "if (bookmark)")},
	{"passes a record that it could not store", "REP-6", "could not be stored", edit("follower.mjs", "if (status === 'unavailable') throw", "if (false) throw")},
	{"takes its epoch from its folder", "WS-3", "converge", edit("store.mjs", "toHex(randomBytes(12))", "this.#epochs[0]?.name ?? toHex(randomBytes(12))")},
	{"subscribes at the end after a failure", "REP-9", "after its link breaks", edit("follower.mjs", "cursor: this.#cursor }));", "cursor: this.#failures > 0 ? undefined : this.#cursor }));")},
	{"doubles its delay for ever", "REP-9", "a random delay", edit("follower.mjs", "Math.random() * Math.min(MAX_DELAY_MS, 250 * 2 ** this.#failures++)", "(1 + Math.random() / 2) * 250 * 2 ** this.#failures++")},
	{"retries every second", "REP-9", "a random delay", edit("follower.mjs", "Math.random() * Math.min(MAX_DELAY_MS, 250 * 2 ** this.#failures++)", "1000")},
	{"waits for ever on a silent link", "REP-9", "a silent link", edit("follower.mjs", "performance.now() - heard > SILENCE_MS", "false")},

	// Optional features.
	{"declares authors, and ignores it", "FIL-3", "authors selects", edit("relay.mjs", "limits: LIMITS,", "limits: LIMITS, features: ['authors'],")},
	{"declares policy, and ignores it", "POL-8", "the reserve is kept", edit("relay.mjs", "limits: LIMITS,", "limits: LIMITS, features: ['policy'],", "server.mjs", "if (unknown)", "if (false)")},
}
