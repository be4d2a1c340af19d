package node_test

import (
	"context"
	"io"
	"net/http"
	"testing"
	"testing/iotest"

	fake "github.com/signeddir/signeddir/internal/dacs/fake"
	node "github.com/signeddir/signeddir/internal/dacs/node"
)

// narrow passes on so many bytes of each reply, and then runs out of time.
type narrow struct {
	*fake.Node
	bytes int64
}

func (n narrow) RoundTrip(r *http.Request) (*http.Response, error) {
	res, err := n.Node.RoundTrip(r)
	if err == nil {
		res.Body = io.NopCloser(io.MultiReader(io.LimitReader(res.Body, n.bytes), iotest.ErrReader(context.DeadlineExceeded)))
	}
	return res, err
}

func TestAPageThatIsTooLargeIsAskedForSmaller(t *testing.T) {
	chain := new(fake.Node)
	chain.Pad(100)
	page, err := client(t, narrow{chain, 1000}).Transactions(t.Context(), node.Latest, 100)
	if _, calls := chain.TakeCounts(); err != nil || len(page) < 2 || page[0].ID != 100 || page[1].ID != 99 || calls != 2 {
		t.Errorf("got %v, %v in %d calls; want the newest few in 2", page, err, calls)
	}
	page, err = client(t, narrow{chain, 0}).Transactions(t.Context(), node.Latest, 100)
	if _, calls := chain.TakeCounts(); err == nil || page != nil || calls != 2 {
		t.Errorf("a node that hangs gives %v, %v in %d calls; want an error in 2", page, err, calls)
	}
}
