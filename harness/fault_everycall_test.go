package harness

import (
	"testing"

	"github.com/signeddir/signeddir/harness/internal/faults"
	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/internal/testkit/memstore"
	"github.com/signeddir/signeddir/wire"
)

// TestFaultAtEveryStoreCall runs one workload again and again, with a fault at
// each call of the store in turn (PUB-15, PUB-16, G-5, RUN-1, RUN-3, REP-6).
func TestFaultAtEveryStoreCall(t *testing.T) {
	t.Parallel()
	for i := range faults.RunPlan(t, faults.Plan{}) {
		for _, mode := range []faults.Mode{faults.Lost, faults.Persisted} {
			for _, plan := range []faults.Plan{{First: i + 1, Count: 1, Mode: mode}, {First: i + 1, Count: 1, Mode: mode, Crash: true}, {First: i + 1, Count: 4, Mode: mode}} {
				faults.RunPlan(t, plan)
			}
		}
	}
}

// TestFaultAtFileOperations has the real store on a simulated disk. It is a sample
// of the test in package disk (PUB-15, PUB-16, G-4, G-5, RUN-1).
func TestFaultAtFileOperations(t *testing.T) {
	t.Parallel()
	faults.EveryFileOperation(t, 23)
}

// The background round has to settle a failed commit with no call to prompt it,
// and to outlast a store that cannot reclaim space (PUB-16).
func TestFaultHealsInTheBackground(t *testing.T) {
	st := faults.NewStore(memstore.New())
	failing := make(chan struct{}, 6)
	st.Mode = func(call string) faults.Mode {
		if call == "Reclaim" {
			return faults.Lost
		} else if call == "Commit" && len(failing) > 0 {
			<-failing
			return faults.Persisted
		}
		return faults.None
	}
	d := rig.OpenStore(t, st, rig.Unlimited(), rig.NewClock(), faultBusyBackground)
	for range cap(failing) {
		failing <- struct{}{}
	}
	record := rig.Signed(0, rig.T0, "")
	if result, _ := d.Publish(t.Context(), "", record); result.Status != wire.Unavailable {
		t.Fatalf("PUB-16: got %+v", result)
	}
	rig.Eventually(t, "the fault is over", func() bool { return d.Stats().Fault == nil })
	if got := rig.ListAll(t, rig.OpenStore(t, st.PowerCut(), rig.Unlimited(), rig.NewClock())); len(got)+len(rig.ListAll(t, d)) > 0 {
		t.Fatal("PUB-15: the record of the failed commit is still in doubt")
	}
}
