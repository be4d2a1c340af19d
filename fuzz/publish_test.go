package fuzz

import (
	"bytes"
	"encoding/json"
	"net/http/httptest"
	"testing"

	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/impl/relay"
	"github.com/signeddir/signeddir/internal/testkit/convert"
	"github.com/signeddir/signeddir/internal/testkit/memstore"
	"github.com/signeddir/signeddir/model"
	"github.com/signeddir/signeddir/wire"
)

// A publishRig is a relay and the model, which are given the same records.
type publishRig struct {
	d     *impl.Directory
	relay *relay.Relay
	model *model.Directory
}

func newPublishRig(f *testing.F) *publishRig {
	settings := unlimited()
	settings.MaxEntryBytes = 16
	r := &publishRig{d: openDirectory(f, memstore.New(), settings, newClock()), model: newModel(settings)}
	var err error
	if r.relay, err = relay.New(r.d, relay.Options{Logger: quiet}); err != nil {
		f.Fatal(err)
	}
	return r
}

// publish posts a body that holds record, or is malformed if that is nil.
func (r *publishRig) publish(t *testing.T, contentType string, body []byte, record *wire.Record) {
	want := model.Answer{Status: "malformed", Rule: "PUB-2"}
	if len(body) > wire.MaxRequestBytes {
		want = model.Answer{Status: "too_large", Rule: "LIM-1"}
	} else if record != nil {
		// A model that kept every attempt would slow a long search.
		admitted := newModel(r.d.Settings())
		var ok bool
		if want, ok = admitted.Admit(t0, "", convert.ModelRecord(*record)); ok {
			want = r.model.Store(t0, "", convert.ModelRecord(*record))
		}
	}
	commits := r.d.Stats().Commits
	request, response := httptest.NewRequest("POST", "/v1/records", bytes.NewReader(body)), httptest.NewRecorder()
	request.Header.Set("Content-Type", contentType)
	r.relay.ServeHTTP(response, request)

	var got wire.Result
	if err := json.Unmarshal(response.Body.Bytes(), &got); err != nil || string(got.Status) != want.Status {
		t.Fatalf("%s: want %s, got %s (%v)", want.Rule, want.Status, response.Body, err)
	}
	if (response.Code == 200) != got.Status.OK() {
		t.Fatalf("HTTP-1: %s has code %d", got.Status, response.Code)
	}
	if got.Status != wire.Stored && r.d.Stats().Commits != commits {
		t.Fatalf("PUB-17: a publish that was answered %s wrote to the store", got.Status)
	}
}
