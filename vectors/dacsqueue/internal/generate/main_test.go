package main

import (
	"bytes"
	"os"
	"testing"

	"github.com/signeddir/signeddir/internal/testkit/fatal"
)

func TestVectorsAreCurrent(t *testing.T) {
	held, err := os.ReadFile("../../queue.json")
	fatal.If(t, err)
	if !bytes.Equal(held, generate()) {
		t.Fatal("queue.json is out of date: run go generate ./vectors/dacsqueue")
	}
}
