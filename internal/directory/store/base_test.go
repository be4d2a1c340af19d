package store

import (
	"bytes"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/internal/testkit/simdisk"
	"github.com/signeddir/signeddir/wire"
)

var small = Options{Log: slog.New(slog.DiscardHandler), SegmentBytes: 4000}

// A subject is a store on a simulated disk, and what it should hold.
type subject struct {
	Store
	t    *testing.T
	disk *simdisk.Disk
	held map[uint64]Put
	head uint64
}

func newSubject(t *testing.T) *subject {
	s := &subject{t: t, disk: simdisk.New(), held: map[uint64]Put{}}
	s.start()
	return s
}

// start requires that the store holds what it should, undamaged.
func (s *subject) start() {
	s.t.Helper()
	var contents Contents
	var found map[uint64]Put
	s.Store, found, contents = openAll(s.t, s.disk)
	if !maps.EqualFunc(found, s.held, samePut) || len(contents.Damage) > 0 {
		s.t.Fatalf("RUN-1: a start finds %v and the damage %v, want %v", positions(found), contents.Damage, positions(s.held))
	}
}

func (s *subject) kill() {
	s.disk.Kill()
	_ = s.Close()
}

func openAll(t *testing.T, d *simdisk.Disk) (Store, map[uint64]Put, Contents) {
	t.Helper()
	s, err := OpenFolder(d.Folder(), "", small)
	fatal.If(t, err)
	found, contents, err := readAll(s)
	fatal.If(t, err)
	return s, found, contents
}

func readAll(r Reader) (map[uint64]Put, Contents, error) {
	found := map[uint64]Put{}
	contents, err := Walk(r, func(puts []Put) error {
		for _, p := range puts {
			p.Payload = bytes.Clone(p.Payload)
			found[p.Position] = p
		}
		return nil
	})
	return found, contents, err
}

func samePut(a, b Put) bool {
	return a.Header == b.Header && a.Signature == b.Signature && bytes.Equal(a.Payload, b.Payload)
}

func positions(puts map[uint64]Put) []uint64 { return slices.Sorted(maps.Keys(puts)) }

// next returns a record for the next position, whose payload names it and its author.
func (s *subject) next(author byte, size int) Put {
	s.head++
	payload := fmt.Sprintf("<author %d><record %d>%s", author, s.head, strings.Repeat(".", size))
	return Put{
		Header:  Header{Position: s.head, Author: wire.PublicKey{author}, Timestamp: int64(s.head) + 7, Digest: wire.Digest{1, author}, Size: len(payload), Charge: s.head << 40},
		Payload: []byte(payload), Signature: [64]byte{2, author},
	}
}

func (s *subject) commit(puts []Put, deletes ...uint64) {
	s.t.Helper()
	b := Batch{Puts: puts, Meta: map[string][]byte{"head": fmt.Append(nil, s.head)}}
	for _, p := range puts {
		s.held[p.Position] = p
	}
	for _, position := range deletes {
		b.Deletes = append(b.Deletes, s.held[position].Header)
		delete(s.held, position)
	}
	fatal.If(s.t, s.Commit(b))
}

func (s *subject) reclaim() {
	s.t.Helper()
	for steps, worked := 0, true; worked; steps++ {
		var err error
		worked, err = s.Reclaim()
		if err != nil || steps > 1000 {
			s.t.Fatalf("step %d of reclaiming: %v", steps, err)
		}
	}
}

// onDisk returns the name of a file that has the text, or "".
func (s *subject) onDisk(text string) string {
	for name, data := range s.disk.Files() {
		if bytes.Contains(data, []byte(text)) {
			return name
		}
	}
	return ""
}
