package main

import (
	"bytes"
	"os"
	"testing"
)

func TestVectorsAreCurrent(t *testing.T) {
	held, err := os.ReadFile("../../queue.json")
	if err != nil {
		t.Fatal(err)
	}
	if !bytes.Equal(held, generate()) {
		t.Fatal("queue.json is out of date: run go generate ./vectors/dacsqueue")
	}
}
