package blackbox

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/signeddir/signeddir/harness/internal/conform/child"
	"github.com/signeddir/signeddir/internal/testkit/convert"
	"github.com/signeddir/signeddir/wire"
)

// The checks of what a relay has on disk when it is killed, or its disk fails.

var diskChecks = []check{
	{name: "a kill right after the answer loses nothing", rules: "PUB-15 G-5 RUN-1", run: killAfterAnswer},
	{name: "a kill under load loses nothing that was answered or served", rules: "PUB-15 G-4 G-5 G-7 RUN-1", run: killUnderLoad},
	{name: "after many replacements, a kill changes nothing", rules: "RUN-1 FEED-3 G-4 G-5", run: churn},
	{name: "a write that fails is not answered stored", rules: "PUB-15 PUB-16 G-5", run: fullDisk},
	{name: "a damaged record is not served", rules: "LIM-4 G-1", run: damage},
}

func killAfterAnswer(t *trial) {
	r := t.start()
	var stored []wire.Record
	for i, route := range routes {
		stored = append(stored, t.record(fmt.Sprint("a", i), 0))
		r.over(route).store(stored[i])
		r.restart()
		r.holds("PUB-15 G-5", stored...)
	}
}

// promises are the records that a relay has answered for, or served.
type promises struct {
	mu     sync.Mutex
	newest map[wire.PublicKey]wire.Record
	how    map[wire.PublicKey]string
}

func newPromises() *promises {
	return &promises{newest: map[wire.PublicKey]wire.Record{}, how: map[wire.PublicKey]string{}}
}

func (p *promises) add(how string, records ...wire.Record) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range records {
		if r.Timestamp > p.newest[r.Author].Timestamp {
			p.newest[r.Author], p.how[r.Author] = r, how
		}
	}
}

// kept requires that the relay holds each, or a newer record of its author.
func (p *promises) kept(r *relay) {
	t, held := r.t, map[wire.PublicKey]wire.Record{}
	for _, record := range r.quietly().after("") {
		if _, twice := held[record.Author]; twice || !convert.ModelRecord(record).Valid() {
			t.fail("G-1 G-2", "the relay serves %s, which is forged or its author's second record", t.label(record))
		}
		held[record.Author] = record
	}
	for author, promised := range p.newest {
		if held[author].Timestamp < promised.Timestamp {
			t.fail("PUB-15 G-5", "%s was %s before the kill, and is gone", t.label(promised), p.how[author])
		}
	}
}

// tolerate runs f, and reports whether the relay gave it every answer.
func (t *trial) tolerate(f func()) (answered bool) {
	s := t.try(f)
	if s != nil && !s.unanswered {
		panic(s)
	}
	return s == nil
}

func killUnderLoad(t *trial) {
	const writers = 6
	r, p := t.start(), newPromises()
	for round := range int64(3) {
		cursor, subscriber := r.end(), r.subscribe("")
		c, process := r.quietly().eagerly(), r.process
		var answers atomic.Int64
		t.note("%d clients publish and one lists, until the kill", writers)
		t.together(writers+1, func(i int) {
			defer process.Kill()
			t.tolerate(func() {
				c := c.over(routes[i%len(routes)]).connected()
				for n := int64(0); answers.Load() < 40+20*round && n < 1000; n++ {
					if i == writers {
						p.add("listed", c.call(wire.Request{Type: wire.TypeList, Cursor: cursor}).Page.Records...)
						continue
					}
					// Two clients send each record, so that one is answered duplicate.
					record := t.sized(fmt.Sprint("a", i/2, "-", n%8), round*200+n/8, 2000)
					if status := c.publish(record).Status; status.OK() {
						p.add("answered "+string(status), record)
					}
					answers.Add(1)
				}
			})
		})
		r.kill()
		for e := range subscriber.events {
			p.add("pushed", e.Record)
			cursor = e.Cursor
		}
		r.start()
		p.kept(r)
		after := t.record(fmt.Sprint("after", round), 0)
		r.store(after)
		if !has(r.after(cursor), after) {
			t.fail("FEED-3 G-7", "the last cursor that was pushed before the kill stands after %s", t.label(after))
		}
	}
}

// churn writes 3 MB for 30 kB that stay, which makes most stores compact.
func churn(t *trial) {
	r, first := t.start(), t.record("first", 0)
	r.store(first)
	cursor := r.end()
	var records []wire.Record
	for i := range int64(400) {
		records = append(records, t.sized(fmt.Sprint("a", i%4), i/4, 8000))
	}
	r.store(records...)
	live, middle := records[396:], r.list(wire.Request{Limit: 3}).Cursor
	for range 2 {
		r.restart()
		r.holds("RUN-1 G-5", slices.Concat([]wire.Record{first}, live)...)
		t.expectRecords("FEED-3", "records after the first cursor", live, r.after(cursor))
		t.expectRecords("FEED-3", "records after the second cursor", live[2:], r.after(middle))
	}
	r.want("G-4", wire.Stale, records[0])
}

// fillDisk lets the file that grew last take only part of a record more.
func (r *relay) fillDisk(before map[string]int64) (lift func()) {
	limit, growth := int64(1), int64(0) // if the files were made at full size
	for path, size := range sizes(r.data) {
		if size-before[path] > growth {
			limit, growth = size+500, size-before[path]
		}
	}
	r.t.note("make each write fail that ends beyond byte %d of a file", limit)
	process := r.process
	if err := process.LimitFiles(limit); errors.Is(err, errors.ErrUnsupported) {
		r.t.skip("only Linux lets the runner make a relay's writes fail")
	} else {
		r.t.must(err)
	}
	return func() {
		r.t.note("let writes succeed again")
		r.t.must(process.LimitFiles(-1))
	}
}

func fullDisk(t *trial) {
	r, p := t.start(), newPromises()
	publish := func(c client, record wire.Record) (status wire.Status) {
		s := t.try(func() { status = c.eagerly().publish(record).Status })
		if status.OK() {
			p.add("answered "+string(status), record)
		} else if s == nil {
			t.expect("PUB-16", "status", wire.Unavailable, status)
		} else if s.failure != nil && !s.unanswered { // A relay may give up and exit.
			s.failure.Rules = append(s.failure.Rules, "PUB-16")
			panic(s)
		}
		return status
	}
	publish(r.client, t.sized("a", 0, 4000))
	before := sizes(r.data)
	publish(r.client, t.sized("b", 0, 4000))
	lift, refused := r.fillDisk(before), false
	for i, route := range routes {
		for _, record := range []wire.Record{t.sized(fmt.Sprint("c", i), 0, 4000), t.sized("a", 1, 4000)} {
			for range 2 { // The second must not be a duplicate of what was never stored.
				refused = !publish(r.over(route), record).OK() || refused
			}
		}
	}
	t.tolerate(func() { p.add("listed", r.eagerly().call(wire.Request{Type: wire.TypeList}).Page.Records...) })
	lift()
	for i := range 3 {
		publish(r.client, t.sized(fmt.Sprint("d", i), 0, 4000))
	}
	r.restart()
	p.kept(r)
	last := t.sized("e", 0, 4000) // It must not be lost behind what the failed write left.
	r.store(last)
	p.add("answered stored", last)
	r.restart()
	p.kept(r)
	if !refused {
		t.skip("no write of the relay failed, as when it writes through a memory map")
	}
}

// spellings returns how 18 bytes from the middle of data may be written in a file.
func spellings(data []byte) [][]byte {
	middle := data[len(data)/2:]
	all := [][]byte{middle[:18], hex.AppendEncode(nil, middle[:18]), fmt.Appendf(nil, "%X", middle[:18])}
	for shift := range 3 {
		all = append(all, base64.StdEncoding.AppendEncode(nil, middle[shift:][:18]), base64.URLEncoding.AppendEncode(nil, middle[shift:][:18]))
	}
	return all
}

// find returns the offsets in each file of the relay at which data is written.
func (r *relay) find(data []byte) map[string][]int64 {
	found := map[string][]int64{}
	for path := range sizes(r.data) {
		_, _ = eachBlock(path, 64, func(offset int64, block []byte) error { // A running relay may have removed it.
			for _, spelling := range spellings(data) {
				for from := 0; ; from++ {
					i := bytes.Index(block[from:], spelling)
					if i < 0 {
						break
					}
					from += i
					found[path] = append(found[path], offset+int64(from))
				}
			}
			return nil
		})
	}
	return found
}

// overwrite changes a byte to one that is as good in hex and in base64.
func overwrite(path string, offset int64) error {
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	b := []byte{0}
	_, readErr := f.ReadAt(b, offset)
	_, err = f.WriteAt(map[bool][]byte{false: []byte("1"), true: []byte("2")}[b[0] == '1'], offset)
	return errors.Join(readErr, err, f.Close())
}

func damage(t *trial) {
	r, records := t.start(), t.several("a", 4, 300)
	r.store(records...)
	r.restart() // which lets a store move the records to where they stay
	r.stop()
	damaged := 0
	for _, data := range [][]byte{records[1].Payload, records[2].Signature[:]} {
		for path, offsets := range r.find(data) {
			for _, offset := range slices.Compact(slices.Sorted(slices.Values(offsets))) {
				t.must(overwrite(path, offset+8))
				damaged++
			}
		}
	}
	if damaged == 0 {
		t.skip("the runner cannot find the records in the relay's files, which may be compressed")
	}
	t.note("change a byte of the payload of %s, and one of the signature of %s", t.label(records[1]), t.label(records[2]))
	var ready bool
	t.try(func() { ready = r.launch() })
	if !ready { // Serving the rest is only a SHOULD.
		t.sleep(0)
		r.halt((*child.Process).Kill)
		return
	}
	genuine := func(served []wire.Record) {
		for _, record := range served {
			if !has(records, record) {
				t.fail("LIM-4 G-1", "the relay serves a record that its storage has damaged")
			}
		}
	}
	for _, route := range routes {
		c := r.over(route).eagerly()
		t.tolerate(func() {
			genuine(c.call(wire.Request{Type: wire.TypeList}).Page.Records)
			for _, record := range records[1:3] {
				genuine(c.call(wire.Request{Type: wire.TypeGet, Author: record.Author}).Records)
			}
		})
	}
	for _, route := range feedRoutes {
		t.tolerate(func() {
			s := r.over(route).eagerly().subscribe(wire.Start)
			r.within(time.Second, func() bool { return len(s.events) >= 2 })
			pushed, _ := s.drain()
			genuine(pushed)
		})
	}
}
