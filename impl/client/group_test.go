package client_test

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"log"
	"testing"

	"github.com/signeddir/signeddir/impl/client"
	"github.com/signeddir/signeddir/internal/testkit/fakerelay"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/wire"
)

func ExampleGroup() {
	first, stopFirst := startRelay()
	defer stopFirst()
	second, stopSecond := startRelay()
	defer stopSecond()
	g, err := client.NewGroup([]string{first, second}, client.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer g.Close()

	// Both relays get the first price, but only one gets the second.
	ctx := context.Background()
	_, key, _ := ed25519.GenerateKey(nil)
	g.Update(ctx, key, []byte("3 a kilo"))
	if _, _, err := g.Relays()[1].Update(ctx, key, []byte("4 a kilo")); err != nil {
		log.Fatal(err)
	}

	merged, err := g.List(ctx, 0)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s; the first relay lags on %d\n", merged.Records[0].Payload, len(merged.Reports[0].Lagged))
	// Output: 4 a kilo; the first relay lags on 1
}

func TestCLI4MergesAndNamesTheRelayThatDiffers(t *testing.T) {
	winner, loser := tie("t")
	newer := sign("a", now-1, "new")
	good := newHonest(t, nil, newer, winner, sign("o", now, "omitted"))
	liar := fakerelay.Holding(sign("a", now-2, "old"), loser, forge(sign("a", now, "")), sign("l", now, "only here"))
	liar.Edit = func(s *wire.RelayStatus) { s.MaxEntriesPerAuthor = 1000 } // to have "old" kept
	g := newGroup(t, client.Options{}, serve(t, liar), good.url, unreachable(t), good.url+"/")

	m := fatal.Must(g.List(t.Context(), 0))
	wantPayloads(t, "merged", m.Records, "only here", "new", string(winner.Payload), "omitted")
	if len(m.Reports) != 3 || len(m.Reports[0].Dropped) != 1 || m.Reports[2].Err == nil {
		t.Fatalf("reports: %+v", m.Reports)
	}
	wantPayloads(t, "the liar lagged", m.Reports[0].Lagged, "new", string(winner.Payload))
	wantPayloads(t, "the liar lacked", m.Reports[0].Lacked, "omitted")
	wantPayloads(t, "the liar's superseded", m.Reports[0].Superseded, "old", string(loser.Payload))
	wantPayloads(t, "the honest relay lagged", m.Reports[1].Lagged)
	wantPayloads(t, "the honest relay lacked", m.Reports[1].Lacked, "only here")
	wantPayloads(t, "the dead relay lacked", m.Reports[2].Lacked)

	m = fatal.Must(g.Get(t.Context(), newer.Author))
	wantPayloads(t, "get", m.Records, "new")
	wantPayloads(t, "get: the liar lagged", m.Reports[0].Lagged, "new")
}

func TestCLI4KeepsAnAuthorsNewestFew(t *testing.T) {
	three := func(s *wire.Settings) { s.MaxEntriesPerAuthor = 3 }
	at := func(n int64) wire.Record { return sign("a", now+n, fmt.Sprint(n)) }
	a, b := newHonest(t, three, at(1), at(2), at(4)), newHonest(t, three, at(3), at(4))
	wantPayloads(t, "one relay", fatal.Must(newGroup(t, client.Options{}, a.url).List(t.Context(), 0)).Records, "1", "2", "4")
	wantPayloads(t, "two relays", fatal.Must(newGroup(t, client.Options{}, a.url, b.url).Get(t.Context(), at(0).Author)).Records, "4", "3", "2")
}

func TestAGroupFailsOnlyIfEveryRelayDoes(t *testing.T) {
	if _, err := newGroup(t, client.Options{}, unreachable(t), unreachable(t)).List(t.Context(), 0); err == nil {
		t.Error("no error from two dead relays")
	}
	if _, err := client.NewGroup(nil, client.Options{}); err == nil {
		t.Error("no error for no relay")
	}
}

func TestCLI3AGroupSignsOneRecordAboveAll(t *testing.T) {
	a, b := newHonest(t, nil), newHonest(t, nil, sign("a", now+7, "held"))
	small := newHonest(t, func(s *wire.Settings) { s.MaxEntryBytes = 1 })
	g := newGroup(t, client.Options{}, a.url, b.url, small.url, unreachable(t))
	statuses := func(answers []client.Answer) (text string) {
		for i, answer := range answers {
			text += string(answer.Result.Status) + " "
			if answer.Relay != g.Relays()[i].URL() || answer.Result.Status.OK() != (answer.Err == nil) {
				t.Errorf("answer %d: %+v", i, answer)
			}
		}
		return text
	}
	record, answers := g.Update(t.Context(), fakerelay.Key("a"), []byte("new"))
	if got := statuses(answers); got != "stored stored too_large unavailable " || record.Timestamp != now+8 {
		t.Errorf("signed at %+d: %s", record.Timestamp-now, got)
	}
	if got := statuses(g.Publish(t.Context(), record)); got != "duplicate duplicate too_large unavailable " {
		t.Errorf("the same record again: %s", got)
	}
}
