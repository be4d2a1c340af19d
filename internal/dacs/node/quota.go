package node

import (
	"errors"
	"net/http"
	"strconv"
	"time"
)

const (
	// DefaultPause follows a 429 that does not say how long to wait.
	DefaultPause = 10 * time.Second
	// maxPause is the length of a node's window. A longer pause comes of a wrong
	// header or of a clock that was set back.
	maxPause = 24 * time.Hour
)

// ErrThrottled means that the node's quota is spent. Nothing is sent until the
// pause has ended.
var ErrThrottled = errors.New("the node's quota of requests is spent (HTTP 429)")

// Pause returns how long it is until the node may be asked again.
func (c *Client) Pause() time.Duration {
	if left := time.UnixMilli(c.pausedUntil.Load()).Sub(c.Now()); 0 < left && left <= maxPause {
		return left
	}
	return 0
}

// PauseUntil lengthens the pause, such as to one that another process met.
func (c *Client) PauseUntil(t time.Time) {
	for {
		old := c.pausedUntil.Load()
		if left := t.Sub(c.Now()); left <= c.Pause() || left > maxPause || c.pausedUntil.CompareAndSwap(old, t.UnixMilli()) {
			return
		}
	}
}

// noteQuota begins a pause if a reply says that the quota is spent.
func (c *Client) noteQuota(res *http.Response) {
	refused := res.StatusCode == http.StatusTooManyRequests
	if !refused && res.Header.Get("X-RateLimit-Remaining") != "0" {
		return
	}
	now, after := c.Now(), res.Header.Get("Retry-After")
	var wait time.Duration
	if seconds, err := strconv.ParseUint(after, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		wait = max(time.Duration(seconds), 1) * time.Second
	} else if date, err := http.ParseTime(after); err == nil {
		wait = date.Sub(now)
	} else if reset, err := strconv.ParseUint(res.Header.Get("X-RateLimit-Reset"), 10, 40); err == nil {
		wait = time.Unix(int64(reset), 0).Sub(now)
	}
	if wait <= 0 && refused {
		wait = DefaultPause
	}
	c.PauseUntil(now.Add(min(wait, maxPause)))
}
