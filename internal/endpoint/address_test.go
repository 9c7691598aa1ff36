package endpoint

import (
	"net/netip"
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
		{"dns+http://Qwen.llm.svc:8000/v1", "dns+http://qwen.llm.svc:8000", "qwen.llm.svc:8000"},
		{"dns+qwen:8000", "dns+http://qwen:8000", "qwen:8000"},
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
	for _, text := range []string{"", "gpu1", "8000", ":0", ":70000", "ftp://gpu1:21", "http://", "unix://", "gpu1:8000?a=b",
		"dns+", "dns+unix:///run/llama.sock", "prom:9090/federate?token=hunter2", "prom:9090/federate?match[]=",
		"http://me:hunter2@prom:9090/federate?match[]=up", "http://me:hunter2@gpu1:8000"} {
		if address, err := Parse(text); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: %v, %v; want an error without the password", text, address, err)
		}
	}
}

func TestAnAddressCanNameItsPageOfMetrics(t *testing.T) {
	for _, test := range []struct{ text, base, path, name string }{
		{"gpu1:8000/metrics", "http://gpu1:8000", "", "gpu1:8000"},
		{"gpu1:30000/engine_metrics/", "http://gpu1:30000", "/engine_metrics", "gpu1:30000/engine_metrics"},
		{`http://prom:9090/p/federate?match[]={job=~"a.+"}`, "http://prom:9090/p",
			"/federate?match%5B%5D=%7Bjob%3D~%22a.%2B%22%7D", "prom:9090/p/federate"},
		{"prom:9090/federate?match%5B%5D=b&match[]=%7Bx=%22%26%25%22%7D", "http://prom:9090",
			"/federate?match%5B%5D=b&match%5B%5D=%7Bx%3D%22%26%25%22%7D", "prom:9090/federate"},
	} {
		address, err := Parse(test.text)
		if err != nil || address.BaseURL() != test.base || address.MetricsPath() != test.path || address.DefaultName() != test.name {
			t.Errorf("%s: %s and %s, named %s, %v", test.text, address.BaseURL(), address.MetricsPath(), address.DefaultName(), err)
		}
		if again, err := Parse(address.String()); err != nil || again != address {
			t.Errorf("%s is written as %s, which parses to %s, %v", test.text, address, again, err)
		}
	}
}

func TestAReplicaKeepsItsHostsName(t *testing.T) {
	service, err := Parse("dns+https://qwen.llm.svc/prefix")
	if err != nil {
		t.Fatal(err)
	}
	replica := service.AtIP(netip.MustParseAddr("127.0.0.2"))
	_, dialled := replica.Dial()
	if replica.BaseURL() != "https://qwen.llm.svc/prefix" || dialled != "127.0.0.2:443" || !replica.Is("https://127.0.0.2/prefix") || !replica.Is(replica.String()) {
		t.Errorf("%s is asked as %s, at %s, with the key %s", replica, replica.BaseURL(), dialled, replica.Key())
	}
}
