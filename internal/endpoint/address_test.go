package endpoint

import (
	"strings"
	"testing"
)

func TestSpellingsOfAnAddress(t *testing.T) {
	for _, test := range []struct{ text, url, name string }{
		{":8000", "http://localhost:8000", "localhost:8000"},
		{"127.0.0.1:8000", "http://127.0.0.1:8000", "localhost:8000"},
		{"http://[::1]:8000/", "http://[::1]:8000", "localhost:8000"},
		{"GPU1:8000/v1", "http://gpu1:8000", "gpu1:8000"},
		{"http://gpu1:8000/metrics/", "http://gpu1:8000", "gpu1:8000"},
		{"gpu1:8000/v1/chat/completions", "http://gpu1:8000", "gpu1:8000"},
		{"https://lab.example/llm/v1/", "https://lab.example/llm", "lab.example:443/llm"},
	} {
		address, err := Parse(test.text)
		if err != nil || address.String() != test.url || address.DefaultName() != test.name {
			t.Errorf("%s: %s named %s, %v; want %s named %s", test.text, address, address.DefaultName(), err, test.url, test.name)
		}
	}
	if address, err := Parse("unix:///run/llama.sock/v1"); err != nil || address.DefaultName() != "llama.sock" {
		t.Errorf("a socket is named %s, %v", address.DefaultName(), err)
	}
}

func TestWhatIsNoAddress(t *testing.T) {
	for _, text := range []string{"", "gpu1", "8000", ":0", ":70000", "ftp://gpu1:21", "http://", "unix://", "gpu1:8000?a=b", "http://me:hunter2@gpu1:8000"} {
		if address, err := Parse(text); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: %v, %v; want an error without the password", text, address, err)
		}
	}
}
