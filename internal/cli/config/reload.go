package config

import (
	"reflect"
	"slices"
)

// Reload is Load for a relay that was started with the given Config. The policy
// suits the settings that it still runs on. needRestart names the keys, other
// than the policy's and peers, that have changed since the start.
func Reload(path string, started Config) (c Config, needRestart []string, err error) {
	c, err = load(path, &started.Settings)
	if err != nil {
		return Config{}, nil, err
	}
	needRestart = append(changedFields("", started.Settings, c.Settings), changedFields("limits.", started.Limits, c.Limits)...)
	if !slices.Equal(started.TrustedProxies, c.TrustedProxies) {
		needRestart = append(needRestart, "trustedProxies")
	}
	if !slices.Equal(started.TrustedHiveRelays, c.TrustedHiveRelays) {
		needRestart = append(needRestart, "trustedHiveRelays")
	}
	if !slices.Equal(started.TrustedBridges, c.TrustedBridges) {
		needRestart = append(needRestart, "trustedBridges")
	}
	return c, needRestart, nil
}

// changedFields returns the JSON names of the fields in which two structs differ.
func changedFields[T any](prefix string, before, after T) (names []string) {
	for field, value := range reflect.ValueOf(before).Fields() {
		if !value.Equal(reflect.ValueOf(after).FieldByIndex(field.Index)) {
			names = append(names, prefix+field.Tag.Get("json"))
		}
	}
	return names
}
