package config

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// The first part is read here: package time has no days, and overflows.
var (
	leadingPart = regexp.MustCompile(`^(\d+(?:\.\d+)?)([dhms])(|\d.*)$`)
	units       = map[string]float64{"d": 86400, "h": 3600, "m": 60, "s": 1}
)

// ParseDuration reads a second or more: plain seconds, or a Go duration, which
// may begin with days. One that is too long for a Duration is the longest.
func ParseDuration(text string) (time.Duration, error) {
	text = strings.TrimSpace(text)
	var seconds float64
	if n, err := strconv.ParseUint(text, 10, 64); err == nil {
		seconds, text = float64(n), ""
	} else if m := leadingPart.FindStringSubmatch(text); m != nil {
		n, _ := strconv.ParseFloat(m[1], 64)
		seconds, text = math.Round(n*units[m[2]]), m[3]
	}
	if text != "" {
		d, err := time.ParseDuration(text)
		seconds += d.Seconds()
		if err != nil || d < 0 {
			seconds = 0
		}
	}
	if seconds < 1 {
		return 0, errors.New("want a duration of a second or more, such as 90s, 36h or 7d")
	}
	return time.Duration(min(seconds, float64(math.MaxInt64/time.Second))) * time.Second, nil
}

// ParseSince returns the Unix time that text names: in Unix seconds, in RFC
// 3339, or as a duration before now.
func ParseSince(text string, now time.Time) (int64, error) {
	const year5000 = 95617584000
	text = strings.TrimSpace(text)
	if n, err := strconv.ParseUint(text, 10, 64); err == nil {
		if n > year5000 {
			return 0, errors.New("that looks like milliseconds; give Unix seconds")
		}
		return int64(n), nil
	}
	stamp := strings.ToUpper(strings.Replace(text, " ", "T", 1))
	if t, err := time.Parse(time.RFC3339, stamp); err == nil {
		return max(t.Unix(), 0), nil
	}
	for _, rest := range []string{"Z", ":00Z", "T00:00:00Z"} {
		if _, err := time.Parse(time.RFC3339, stamp+rest); err == nil {
			return 0, errors.New("it names no time zone; for UTC, write " + stamp + rest)
		}
	}
	if d, err := ParseDuration(text); err == nil {
		return max(now.Unix()-int64(d/time.Second), 0), nil
	}
	return 0, errors.New("want Unix seconds, an RFC 3339 time such as 2026-01-31T09:00:00Z, or a duration such as 90m")
}
