package conform

import (
	"context"
	"errors"
	"time"
)

// Probe checks a running relay.
func Probe(ctx context.Context, url string, timeout time.Duration) (*Report, error) {
	return nil, errors.New("--url is not built yet")
}
