//go:build !unix

package relay

import "math"

func mostOpenFiles() int64 { return math.MaxInt32 }
