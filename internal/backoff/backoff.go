// Package backoff spaces out the attempts that follow a failure.
package backoff

import (
	"math/rand/v2"
	"time"
)

// A Delay grows with each failure in a row. Set it to zero after a success.
type Delay time.Duration

// Next doubles a bound from first up to most, and returns a random time from the
// bound's upper half, so that those who failed together do not return together.
func (d *Delay) Next(first, most time.Duration) time.Duration {
	bound := min(max(2*time.Duration(*d), first), most)
	*d = Delay(bound)
	return bound - rand.N(bound/2+1)
}
