package node

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/signeddir/signeddir/wire/dacs"
)

const (
	// Latest asks Transactions for the newest page.
	Latest int64 = -1

	maxMentionDepth = 8
	// A page is streamed, never held, so its ceiling can leave room for a
	// hundred transactions of the largest size.
	maxPageBytes = 256 << 20
)

// Transaction is all that a scan needs of one.
type Transaction struct {
	ID       int64    // 0 if it has no usable id
	Locators []string // mentioned anywhere in it, in order, without repeats
	// Fingerprint covers its hash and its mentions, and so tells it from the
	// transaction of that id on another chain.
	Fingerprint int64
}

// Transactions returns up to limit transactions with ids up to start, in the
// node's order, which is newest first. A page that breaks off or takes too long
// is asked for again, smaller: otherwise a stranger's run of large transactions
// would stop every scan for good. Two is the fewest with which pages can overlap.
func (c *Client) Transactions(ctx context.Context, start int64, limit int) ([]Transaction, error) {
	for {
		page, err := c.page(ctx, start, limit)
		if err == nil {
			return page, nil
		}
		if limit <= 2 || ctx.Err() != nil || len(page) == 0 && !errors.Is(err, context.DeadlineExceeded) {
			return nil, fmt.Errorf("getTransactions: %w", err)
		}
		limit = max(2, min(limit, len(page))/2)
	}
}

// page returns, with an error, the transactions that came before it.
func (c *Client) page(ctx context.Context, start int64, limit int) ([]Transaction, error) {
	query := map[string]any{"start": start, "limit": limit}
	if start == Latest {
		query["start"] = "latest"
	}
	var page []Transaction
	var listed bool
	err := c.call(ctx, nil, nodeCall("getTransactions", query), maxPageBytes, func(d *json.Decoder) error {
		token, err := d.Token()
		if err != nil {
			return err
		}
		if listed = token == json.Delim('['); !listed {
			return walkFrom(d, token, 0, nil)
		}
		for d.More() {
			tx, err := readTransaction(d)
			if err != nil {
				return err
			}
			page = append(page, tx)
		}
		_, err = d.Token()
		return err
	})
	switch {
	case errors.Is(err, errNoTransactions):
		return nil, nil
	case err == nil && !listed:
		return nil, errors.New("the response is not a list of transactions")
	}
	return page, err
}

// Tip returns the id of the newest transaction, or 0 for an empty chain.
func (c *Client) Tip(ctx context.Context) (tip int64, err error) {
	page, err := c.Transactions(ctx, Latest, 1)
	for _, tx := range page {
		tip = max(tip, tx.ID)
	}
	if len(page) > 0 && tip == 0 {
		return 0, errors.New("getTransactions: the newest transaction has no id")
	}
	return tip, err
}

func readTransaction(d *json.Decoder) (tx Transaction, err error) {
	seen := map[string]bool{}
	collect := func(s string, depth int) {
		const size = len("stor-") + 40
		for depth <= maxMentionDepth {
			i := strings.Index(s, "stor-")
			if i < 0 || len(s) < i+size {
				return
			}
			locator, rest := s[i:i+size], s[i+size:]
			if dacs.IsLocator(locator) && !seen[locator] && (rest == "" || strings.IndexByte("0123456789abcdef", rest[0]) < 0) {
				seen[locator] = true
				tx.Locators = append(tx.Locators, strings.Clone(locator))
			}
			s = s[i+len("stor-"):]
		}
	}
	first, err := d.Token()
	if err != nil {
		return tx, err
	}
	if first != json.Delim('{') {
		err = walkFrom(d, first, 0, collect)
		return tx, err
	}
	var hash string
	err = remainingMembers(d, func(name string) error {
		token, err := walk(d, 1, collect)
		if name == "hash" {
			hash, _ = token.(string)
		}
		if n, ok := token.(json.Number); ok && name == "id" {
			if id, err := n.Float64(); err == nil && 1 <= id && id < 1<<53 && id == math.Trunc(id) {
				tx.ID = int64(id)
			}
		}
		return err
	})
	sum := sha256.Sum256([]byte(hash + strings.Join(slices.Sorted(slices.Values(tx.Locators)), "")))
	tx.Fingerprint = int64(binary.BigEndian.Uint64(sum[:]))
	return tx, err
}
