package harness

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	world "github.com/signeddir/signeddir/harness/internal/dacsworld"
	"github.com/signeddir/signeddir/internal/dacs/index"
	"github.com/signeddir/signeddir/internal/testkit/dacsrig"
)

type dacsVectorQueue struct {
	Examined, Pending, Rejected []int
	Verdicts                    string
	RevokedBy                   int
}

// The real indexer runs the queue's vectors as their README says, with no help
// from the model.
func TestDACSQueueVectors(t *testing.T) {
	t.Parallel()
	var file struct {
		Now                   int64
		Owners, ListingHashes map[string]string
		Artifacts             map[string]json.RawMessage
		Scenarios             []struct {
			Name    string
			Rules   []string
			Markers int
			Steps   []struct {
				Write, Mention, Fail, Heal []int
				Owner, Artifact            string
				Pass                       map[string]dacsVectorQueue
			}
		}
	}
	text, err := os.ReadFile("../vectors/dacsqueue/queue.json")
	if err == nil {
		err = json.Unmarshal(text, &file)
	}
	if err != nil || len(file.Scenarios) == 0 {
		t.Fatalf("%d scenarios: %v", len(file.Scenarios), err)
	}
	ids := map[string]string{}
	for id, hash := range file.ListingHashes {
		ids[hash] = id
	}
	locator := func(n int) string { return fmt.Sprintf("stor-%040d", n) }

	for _, s := range file.Scenarios {
		t.Run(s.Name, func(t *testing.T) {
			r := world.NewRig(t, func(c *index.Config) {
				c.MarkersPerListing, c.ReplayDepth, c.Now = s.Markers, 0, func() time.Time { return time.UnixMilli(file.Now) }
			})
			for i, step := range s.Steps {
				for _, n := range step.Write {
					r.Node.AnchorAt(locator(n), file.Owners[step.Owner], fmt.Sprint("program ", n), file.Artifacts[step.Artifact])
				}
				var mentioned []string
				for _, n := range step.Mention {
					mentioned = append(mentioned, locator(n))
				}
				if mentioned != nil {
					r.Node.Mention(mentioned...)
				}
				for _, n := range step.Fail {
					r.Node.Fail(locator(n), 503)
				}
				for _, n := range step.Heal {
					r.Node.Heal(locator(n))
				}
				if step.Pass != nil {
					world.Equal(t, fmt.Sprintf("%v: the queues after step %d", s.Rules, i+1), dacsVectorPass(r, ids), step.Pass)
				}
			}
		})
	}
}

// dacsVectorPass runs a pass, and returns the queues by listing id.
func dacsVectorPass(r *dacsrig.Rig, ids map[string]string) map[string]dacsVectorQueue {
	queues := map[string]dacsVectorQueue{}
	change := func(hash, locator string, do func(q *dacsVectorQueue, program int)) {
		q := queues[ids[hash]]
		n, _ := strconv.Atoi(locator[len("stor-"):])
		do(&q, n)
		slices.Sort(q.Rejected)
		queues[ids[hash]] = q
	}
	r.Hook = func(e index.Event) error {
		if e.Kind == "marker" {
			change(e.ListingHash, e.Locator, func(q *dacsVectorQueue, n int) {
				q.Examined, q.Verdicts = append(q.Examined, n), q.Verdicts+e.Verdict[:1]
			})
		}
		return nil
	}
	_, _ = r.Indexer.Pass(context.Background()) // It fails if every read does.
	for _, c := range r.Inspect().Queue {
		change(c.ListingHash, c.Locator, func(q *dacsVectorQueue, n int) {
			switch c.State {
			case "pending":
				q.Pending = append(q.Pending, n)
			case "rejected":
				q.Rejected = append(q.Rejected, n)
			}
		})
	}
	for _, record := range r.Catalog().Sellers {
		for _, l := range record.Listings {
			if l.Status == "revoked" {
				change(l.ContentHash, l.Revocation.MarkerAnchor.Locator, func(q *dacsVectorQueue, n int) { q.RevokedBy = n })
			}
		}
	}
	return queues
}
