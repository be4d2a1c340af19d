// Package arena lends a list the memory for its payloads. A caller of
// impl.Directory.List owns the page, but a front end is done with it as soon as
// it is encoded, and would otherwise leave a megabyte of garbage for each.
package arena

import (
	"context"
	"sync"
)

// size holds a page of the default size, with each record's overhead.
const size = 1280 << 10

// An Arena is for one goroutine. A nil Arena has no room.
type Arena struct{ used []byte }

var pool = sync.Pool{New: func() any { return new(Arena) }}

type key struct{}

// Lend returns a context that carries an empty Arena. Nothing that was read
// under that context may be used after release is called.
func Lend(ctx context.Context) (_ context.Context, release func()) {
	a := pool.Get().(*Arena)
	a.used = a.used[:0]
	return context.WithValue(ctx, key{}, a), func() { pool.Put(a) }
}

// From returns the context's Arena, or nil.
func From(ctx context.Context) *Arena {
	a, _ := ctx.Value(key{}).(*Arena)
	return a
}

// Take returns an empty slice with a capacity of n, or nil if there is no room.
func (a *Arena) Take(n int) []byte {
	if a == nil || len(a.used)+n > size {
		return nil
	}
	if a.used == nil {
		a.used = make([]byte, 0, size)
	}
	from := len(a.used)
	a.used = a.used[:from+n]
	return a.used[from : from : from+n]
}
