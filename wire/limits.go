package wire

import (
	"fmt"
	"reflect"
)

// Limits bound what clients can make a relay spend (SPEC.md, section 11). A
// relay advertises them in /status.
type Limits struct {
	MaxConnections            int64 `json:"maxConnections"`
	MaxConnectionsPerSource   int64 `json:"maxConnectionsPerSource"`
	MaxSubscriptions          int64 `json:"maxSubscriptions"`
	MaxSubscriptionsPerSource int64 `json:"maxSubscriptionsPerSource"`
	MaxRequests               int64 `json:"maxRequests"` // in progress
	MaxRequestsPerSource      int64 `json:"maxRequestsPerSource"`
	MaxBufferBytes            int64 `json:"maxBufferBytes"` // of replies being sent and long requests being read
	MaxBufferBytesPerSource   int64 `json:"maxBufferBytesPerSource"`
	MaxCorePercentPerSource   int64 `json:"maxCorePercentPerSource"` // of one core, for reading without pause
	MaxPageBytes              int64 `json:"maxPageBytes"`            // of payloads, at which a page ends
	MaxSources                int64 `json:"maxSources"`              // in the rate limiter's table
	ReadTimeoutSeconds        int64 `json:"readTimeoutSeconds"`      // to send a request, once begun
	WriteTimeoutSeconds       int64 `json:"writeTimeoutSeconds"`     // to take a reply
	IdleTimeoutSeconds        int64 `json:"idleTimeoutSeconds"`      // between requests, without a subscription
}

// DefaultLimits suit a server with 512 MB of memory.
func DefaultLimits() Limits {
	return Limits{
		MaxConnections:            2048,
		MaxConnectionsPerSource:   128,
		MaxSubscriptions:          1536,
		MaxSubscriptionsPerSource: 96,
		MaxRequests:               4096,
		MaxRequestsPerSource:      512,
		MaxBufferBytes:            96 << 20,
		MaxBufferBytesPerSource:   16 << 20,
		MaxCorePercentPerSource:   25,
		MaxPageBytes:              1 << 20,
		MaxSources:                65536,
		ReadTimeoutSeconds:        10,
		WriteTimeoutSeconds:       30,
		IdleTimeoutSeconds:        120,
	}
}

// Validate names the first limit that is out of range.
func (l Limits) Validate() error {
	const most = 1 << 32 // as seconds, this still fits a time.Duration
	for field, value := range reflect.ValueOf(l).Fields() {
		least := int64(1)
		if field.Name == "MaxPageBytes" { // LIST-2
			least = MaxPayloadBytes
		}
		if n := value.Int(); n < least || n > most {
			return fmt.Errorf("%s must be a whole number from %d to %d, not %d", field.Tag.Get("json"), least, int64(most), n)
		}
	}
	return nil
}
