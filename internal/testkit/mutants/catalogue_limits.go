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
		{"visit-not-given-back", "LIM-2", relay + "admit.go", "defer visit.Close()", "", by("TestLimitSubscriptions")},
		{"sockets-take-every-file", "LIM-2", relay + "limits.go", "fit < l.MaxConnections {", "false {", by("TestLimitLeavesTheStoreItsFiles")},
		{"one-source-takes-every-socket", "LIM-2", relay + "limits.go", "if l.MaxConnectionsPerSource < l.MaxConnections {", "if false {", catcher{test: "TestLimitLeavesTheStoreItsFiles", says: "one source may take"}},

		// Time-outs.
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
