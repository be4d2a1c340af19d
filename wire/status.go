package wire

// A RelayStatus is the signedDirectory member of a relay's /status (HTTP-5).
// It is the relay's own word, and nothing in it can be verified.
type RelayStatus struct {
	Settings
	Now              int64        `json:"now"`
	Entries          int64        `json:"entries"`
	AttachedChannels int64        `json:"attachedChannels"`
	TotalPublished   int64        `json:"totalPublished"`
	TotalReplicated  int64        `json:"totalReplicated"`
	TotalRejected    int64        `json:"totalRejected"`
	TotalEvicted     int64        `json:"totalEvicted"`
	TotalDamaged     int64        `json:"totalDamaged"`           // records found damaged on disk
	StorageError     string       `json:"storageError,omitempty"` // why publishes are unavailable
	Peers            []PeerStatus `json:"peers"`
	Limits           Limits       `json:"limits,omitzero"`
	Features         []string     `json:"features,omitempty"` // the optional features of SPEC.md, section 15
}

// A PeerStatus says how the following of one peer goes. Counts are since the
// relay started.
type PeerStatus struct {
	URL       string `json:"url"`
	Connected bool   `json:"connected"`
	LastError string `json:"lastError,omitempty"`
	// Behind is the peer's last word on how many records, at most, are still
	// to come.
	Behind int64 `json:"behind"`
	// ClockOffsetSeconds is the peer's clock minus this relay's.
	ClockOffsetSeconds int64 `json:"clockOffsetSeconds"`
	Received           int64 `json:"received"` // records that arrived
	Stored             int64 `json:"stored"`   // those that were new
	Deferred           int64 `json:"deferred"` // those that were ahead (REP-7)
	Invalid            int64 `json:"invalid"`  // forged records and malformed messages
}
