//go:build !linux

package store

func cacheInSmallPages(string, int64) {}
