package dacs

// A Chain is what the node shows during one pass.
type Chain struct {
	Txs      []Tx               // by rising id
	Programs map[string]Program // by locator; any other is not found
	// Outage, if not empty, is how every read fails.
	Outage Failure
}

// A Tx is a transaction. Ids have gaps, and need not start at 1.
type Tx struct {
	ID       int
	Hash     string
	Mentions []string
}

// A Program is the result of reading a locator (DX-SCAN-4).
type Program struct {
	Failure     Failure // if not empty, the rest cannot be seen
	Owner, Name string
	// Data is a Listing, Marker, Agreement, Copy, Binding or *Cited; a string for an object
	// with no signature; or nil if it is not an object.
	Data any
}

// A Failure is the way in which a read fails.
type Failure string

// The failures of DX-SCAN-4. Unavailable stands for every outage, and the others
// are verdicts.
const (
	NotFound    Failure = "not found"
	NotPublic   Failure = "not public"
	Unavailable Failure = "unavailable"
	Rejected    Failure = "rejected"
)

// A Listing is one of the current profile. In this and the other artifacts,
// Valid says that it meets its rule in section 16, signatures included.
type Listing struct {
	Hash           string
	Seller, Signer string
	NotAfter       int64 // 0 if it never expires
	Category       string
	Pipeline       string // stands for its commit step and its pay steps
	Cancellable    bool   // its cancellation policy is pre-commit
	Valid          bool
}

// A Marker claims to revoke the listings with a hash. Two markers have the same
// value if they are equal.
type Marker struct {
	ListingHash string
	Signer      string
	Valid       bool   // Signer did sign it, and it names the listing's id and version
	Rest        string // stands for all its other content
}

// An Agreement ties a buyer's job to a seller.
type Agreement struct {
	Job, Buyer, Seller, Rail string
	Hash, Listing            string // its own, and that of the listing that it names
	Pipeline                 string // that its type and its payouts suit
	Price                    Price
	Valid                    bool
}

// A Copy is one party's copy of a bundle.
type Copy struct {
	Job, Role, Buyer, Seller string
	Hash                     string // the bundle hash
	Outcome                  string
	Story                    string // stands for its type, faulted party and phases
	Valid, SignedByAll       bool
	*Contents
}

// A Binding is Signer's word on where its copy is.
type Binding struct {
	Job, Role, Signer   string
	BundleHash, Locator string
	Hash                string // its own content hash
	Valid               bool
	WrongAddress        bool // logicalAddress is not that of Job and Role

	registered bool // known only from a registration
}

// A Registration is a well-formed one.
type Registration struct {
	Claim       string
	OwnerSigned bool // at a time that DX-CAT-4 allows
	Anchors     []string
	Deals       []Deal
	Bindings    []Binding
}
