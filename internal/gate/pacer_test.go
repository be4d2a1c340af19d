package gate

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// LIM-6: on however many connections it reads, a source's timed work comes to half
// its percentage, and the table forgets it afterwards.
func TestPacerKeepsTheShare(t *testing.T) {
	const page, length = 5 * time.Millisecond, 10 * time.Minute
	for _, connections := range []int{1, 16} {
		synctest.Test(t, func(t *testing.T) {
			p := NewPacer(25)
			ctx, cancel := context.WithTimeout(t.Context(), length)
			defer cancel()
			var pages atomic.Int64
			var reading sync.WaitGroup
			for range connections {
				reading.Go(func() {
					cursors := []string{"", "a", "b", "c"}
					for i := 0; ctx.Err() == nil; i++ {
						if step, err := p.Begin(ctx, SourceOf("greedy"), cursors[i%4]); err == nil {
							time.Sleep(page)
							pages.Add(1)
							step.End(page, cursors[(i+1)%4])
						}
					}
				})
			}
			reading.Wait()
			if share := float64(pages.Load()) * float64(page) / float64(length); share < 0.12 || share > 0.13 {
				t.Errorf("%d connections took %.3f of a core", connections, share)
			}
			time.Sleep(time.Minute)
			if _, wait, _ := p.try(SourceOf("other"), ""); wait > 0 || len(p.debts) != 1 {
				t.Errorf("a newcomer waits %v, and %d sources are tracked", wait, len(p.debts))
			}
		})
	}
}

func TestOnlyTheLatestWalkRunsFree(t *testing.T) {
	p, source := NewPacer(25), SourceOf("greedy")
	first, _, _ := p.try(source, "")
	second, _, _ := p.try(source, "")
	first.End(time.Hour, "a")
	if _, wait, _ := p.try(source, "a"); wait <= 0 {
		t.Error("an earlier walk ran on")
	}
	second.End(time.Hour, "b")
	for _, free := range []bool{true, false} { // A cursor is good for one step.
		if _, wait, _ := p.try(source, "b"); free != (wait <= 0) {
			t.Errorf("the latest walk waits %v, want free: %t", wait, free)
		}
	}
}
