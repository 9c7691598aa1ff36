package tinygguf

import (
	"bytes"
	"testing"
)

// The tests of llamatest load the model into a real server.

func TestBuildIsRepeatable(t *testing.T) {
	model := Build(Options{})
	if !bytes.HasPrefix(model, []byte("GGUF\x03\x00\x00\x00")) {
		t.Errorf("the file starts with %q", model[:8])
	}
	if !bytes.Equal(model, Build(Options{Layers: 1, Width: 64, Context: 8192})) {
		t.Error("the defaults, spelled out, give other bytes")
	}
}

func TestFloat16(t *testing.T) {
	for value, want := range map[float32]uint16{0: 0, 1e-9: 0, 1: 0x3c00, 0.75: 0x3a00, -16: 0xcc00} {
		if got := float16(value); got != want {
			t.Errorf("float16(%v) = %#x, want %#x", value, got, want)
		}
	}
}
