package wire

import "fmt"

const evictionPolicy = "ttl-oldest-then-lru"

// Settings are a directory's rules (SPEC.md, section 2). Start from
// [DefaultSettings]: zero is never a way to say "no limit".
type Settings struct {
	Enabled                   bool   `json:"enabled"`
	MaxEntryBytes             int64  `json:"maxEntryBytes"`
	TTLSeconds                int64  `json:"ttlSeconds"`
	MaxEntriesPerAuthor       int64  `json:"maxEntriesPerAuthor"`
	PublishRatePerMinute      int64  `json:"publishRatePerMinute"`
	MaxTotalEntries           int64  `json:"maxTotalEntries"`
	EvictionPolicy            string `json:"evictionPolicy"`
	ClockSkewToleranceSeconds int64  `json:"clockSkewToleranceSeconds"`
}

// DefaultSettings returns the defaults, in which Enabled is false.
func DefaultSettings() Settings {
	return Settings{
		MaxEntryBytes:             8192,
		TTLSeconds:                86400,
		MaxEntriesPerAuthor:       1,
		PublishRatePerMinute:      5,
		MaxTotalEntries:           10000,
		EvictionPolicy:            evictionPolicy,
		ClockSkewToleranceSeconds: 60,
	}
}

// Validate names the first setting that is out of range (SET-1).
func (s Settings) Validate() error {
	for _, setting := range []struct {
		name        string
		value, most int64
	}{
		{"maxEntryBytes", s.MaxEntryBytes, MaxPayloadBytes},
		{"ttlSeconds", s.TTLSeconds, MaxInteger},
		{"maxEntriesPerAuthor", s.MaxEntriesPerAuthor, MaxInteger},
		{"publishRatePerMinute", s.PublishRatePerMinute, MaxInteger},
		{"maxTotalEntries", s.MaxTotalEntries, MaxInteger},
		{"clockSkewToleranceSeconds", s.ClockSkewToleranceSeconds, MaxInteger},
	} {
		if setting.value < 1 || setting.value > setting.most {
			return fmt.Errorf("%s must be a whole number from 1 to %d, not %d", setting.name, setting.most, setting.value)
		}
	}
	if s.EvictionPolicy != evictionPolicy {
		return fmt.Errorf("evictionPolicy must be %q, not %q", evictionPolicy, s.EvictionPolicy)
	}
	return nil
}
