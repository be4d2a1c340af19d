package main

// Bugs in a relay's limits and time-outs.
func init() {
	const relay, pipeline, gate = "impl/relay/", "impl/relay/internal/pipeline/", "internal/gate/"
	by := func(test string) catcher { return catcher{test: test} }
	trickle := func(name string) catcher {
		return catcher{test: "TestSourceThatTricklesOrIdles/" + name, says: "kept for"}
	}

	add([]mutant{
		// Limits.
		{"no-share-per-source", "LIM-2", gate + "quota.go", "held+n > q.share &&", "false &&", by("TestLimitSubscriptions")},
		{"limit-one-too-high", "LIM-2", gate + "quota.go", "q.usage.Held+n > q.most {", "q.usage.Held > q.most {", by("TestLimitRequests")},
		{"silent-sockets-not-counted", "LIM-2", gate + "gate.go", "err = s.refusal", "", by("TestLimitConnections")},
		{"socket-not-given-back", "LIM-2", gate + "gate.go", "s.holder.Close()", "", by("TestLimitConnections")},
		{"refused-socket-kept", "LIM-2", gate + "gate.go", "time.AfterFunc(refusalTime,", "time.AfterFunc(time.Hour,", by("TestLimitConnections")},
		{"request-not-given-back", "LIM-2", pipeline + "conn.go", "defer request.Release()\n\t\tif", "_ = request\n\t\tif", by("TestLimitRequests")},
		{"reply-not-given-back", "LIM-2", relay + "websocket.go", "defer memory.Release()", "_ = memory", by("TestReadingWithoutPauseIsPaced/list")},
		{"visit-not-given-back", "LIM-2", relay + "admit.go", "defer visit.Close()", "", by("TestLimitSubscriptions")},
		{"sockets-take-every-file", "LIM-2", relay + "limits.go", "fit < l.MaxConnections {", "false {", by("TestLimitLeavesTheStoreItsFiles")},
		{"one-source-takes-every-socket", "LIM-2", relay + "limits.go", "if l.MaxConnectionsPerSource < l.MaxConnections {", "if false {", catcher{test: "TestLimitLeavesTheStoreItsFiles", says: "one source may take"}},
		{"get-cut-in-silence", "GET-2", pipeline + "read.go", "More: more}", "More: more && false}", catcher{test: "TestLongGetIsCut", pkg: "impl/relay"}},

		// Fairness.
		{"nobody-yields", "LIM-5", gate + "quota.go", "victim := s.victim(n)", "victim := (*stake)(nil)", by("TestHeaviestSourceYields")},
		{"yielder-not-dropped", "LIM-5", gate + "holder.go", "other.Drop()", "other.Close()", by("TestHeaviestSourceYields")},
		{"equals-drop-each-other", "LIM-5", gate + "quota.go", "a.held > 2*b.held+n", "a.held >= b.held+n", catcher{test: "TestWhoYields", pkg: "internal/gate"}},
		{"networks-not-weighed", "LIM-5", gate + "source.go", "s.widen(24, 48)", "s", catcher{test: "TestWhoYields", pkg: "internal/gate"}},
		{"proxy-hides-the-heaviest", "LIM-5", gate + "gate.go", "case s.holder.source == many:", "case false:", by("TestHeaviestSourceYieldsBehindAProxy")},
		{"lists-not-paced", "LIM-6", gate + "pacer.go", "credit; wait > 0", "credit; false", by("TestReadingWithoutPauseIsPaced")},
		{"full-list-slowed", "LIM-6", gate + "pacer.go", "d.next = next", "", by("TestReadingWithoutPauseIsPaced")},
		{"backlog-not-paced", "LIM-6", pipeline + "read.go", "if s.backlog <= 0 {", "if true {", by("TestReadingWithoutPauseIsPaced/subscribe")},
		{"every-walk-runs-free", "LIM-6", gate + "pacer.go", "if d.walk == s.walk {", "if true {", catcher{test: "TestOnlyTheLatestWalkRunsFree", pkg: "internal/gate"}},

		// In a server of someone else's.
		{"page-bytes-only-advertised", "LIST-2", "impl/limits.go", "l.MaxPageBytes != defaults.MaxPageBytes", "false", catcher{test: "TestSomeLimitsAreGiven", pkg: "impl/relay"}},
		{"switch-before-hijack", "HTTP-1", "impl/internal/link/accept.go", "if !h.switching {", "if true {", catcher{test: "TestBehindMiddleware", pkg: "impl/relay"}},
		{"streams-hold-a-shutdown", "LIM-3", relay + "admit.go", "server.RegisterOnShutdown(cancel)", "_ = cancel", catcher{test: "TestServerShutdown", pkg: "impl/relay"}},

		// Time-outs.
		{"pings-do-not-count", "LIM-3", "impl/internal/link/link.go", "idle > 0 &&", "false &&", by("TestPingsKeepAWebSocket")},
		{"http-request-never-times-out", "LIM-3", relay + "relay.go", "pipeline.Seconds(l.ReadTimeoutSeconds)", "0", trickle("headers")},
		{"idle-http-kept", "LIM-3", relay + "relay.go", "pipeline.Seconds(l.IdleTimeoutSeconds)", "-1", trickle("idle_HTTP")},
		{"message-never-times-out", "LIM-3", pipeline + "conn.go", "Seconds(c.Limits.ReadTimeoutSeconds)", "0", trickle("message")},
		{"idle-websocket-kept", "LIM-3", pipeline + "conn.go", "Seconds(c.Limits.IdleTimeoutSeconds)", "0", trickle("idle_WebSocket")},
		{"http-reply-never-times-out", "LIM-3", relay + "exchange.go", "pipeline.Seconds(x.Limits.WriteTimeoutSeconds)", "time.Hour", by("TestSourceThatStopsReading")},
		{"websocket-reply-never-times-out", "LIM-3", relay + "admit.go", "pipeline.Seconds(x.Limits.WriteTimeoutSeconds)", "0", by("TestSourceThatStopsReading")},
		{"heartbeat-late", "SUB-4", pipeline + "read.go", "time.AfterFunc(heartbeat, cancel)", "time.AfterFunc(4*heartbeat, cancel)", by("TestQuietSubscriptions")},
		{"no-heartbeat-after-a-push", "SUB-4", pipeline + "read.go", "timer.Reset(heartbeat)", "timer.Reset(4 * heartbeat)", by("TestQuietSubscriptions")},
	}...)
}
