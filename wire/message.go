package wire

import "strings"

// A Type names a message of the WebSocket protocol.
type Type string

// The types of requests (WS-2) and of replies (WS-3).
const (
	TypePublish   Type = "publish"
	TypeList      Type = "list"
	TypeGet       Type = "get"
	TypeSubscribe Type = "subscribe"

	TypeResult  Type = "result"
	TypePage    Type = "page"
	TypeRecords Type = "records"
	TypeFeed    Type = "feed"
)

// Start is the cursor that stands before the whole feed.
const Start = "start"

// MaxAuthors is the most keys that one list or subscription can ask for (FIL-1).
const MaxAuthors = 1000

// A Request is a message from a client. Only the fields of its Type count.
type Request struct {
	ID   int64
	Type Type

	Record Record    // publish
	Author PublicKey // get
	Since  int64     // list
	Limit  int64     // list
	Cursor string    // list, subscribe

	Authors []PublicKey // list, subscribe: as in [Query]
}

// A Reply is a message from a relay. Only the fields of its Type count.
type Reply struct {
	ID   int64
	Type Type

	Result  Result
	Page    Page
	Records []Record
	More    bool // with Records: the author has older ones, which were left out (GET-2)
	Feed    Feed
}

// A Query selects a page of the feed (LIST-1). The zero Query is the first
// page of everything.
type Query struct {
	Since  int64  // only records with a higher timestamp
	Cursor string // only records after it
	Limit  int64  // 500 if zero, and 1,000 at most

	// Authors, unless it is empty, leaves out everyone else's records (FIL-3).
	// It has at most [MaxAuthors] keys.
	Authors []PublicKey
}

// A Page is part of a list. Cursor continues the list while More is true, and
// after that starts a subscription with no gap.
type Page struct {
	Records []Record
	Cursor  string
	More    bool
}

// An Event is a record and the cursor that resumes just after it.
type Event struct {
	Cursor string
	Record Record
}

// A Feed is the next part of a subscription.
type Feed struct {
	Events []Event
	Cursor string // where the subscription stands after Events
	Behind int64  // at most this many records were still to come
	Now    int64  // the relay's clock
	Epoch  string // names this run of this relay
}

// CheckCursor refuses text that is not empty and cannot be a cursor (FEED-2).
func CheckCursor(text string) error {
	allowed := func(c rune) bool {
		return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || strings.ContainsRune("._~-", c)
	}
	if len(text) > 128 || strings.TrimFunc(text, allowed) != "" {
		return malformed("a cursor is at most 128 characters of A-Z a-z 0-9 . _ ~ -")
	}
	return nil
}
