package discovery

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tokrec/tokrec/internal/endpoint"
)

func listed(t *testing.T, finder Finder) (string, error) {
	t.Helper()
	addresses, err := List(t.Context(), finder)
	var texts []string
	for _, address := range addresses {
		texts = append(texts, address.String())
	}
	return strings.Join(texts, " "), err
}

func TestDNS(t *testing.T) {
	service, _ := endpoint.Parse("dns+https://qwen.llm.svc:8443")
	for name, test := range map[string]struct {
		ips       []string
		err       error
		want, why string
	}{
		"sorted, each once":       {ips: []string{"127.0.0.3", "127.0.0.2", "::ffff:127.0.0.3"}, want: "https://127.0.0.2:8443 https://127.0.0.3:8443"},
		"dual stack is read once": {ips: []string{"::1", "127.0.0.2"}, want: "https://127.0.0.2:8443"},
		"only IPv6":               {ips: []string{"::1"}, want: "https://[::1]:8443"},
		"no pod is ready":         {err: &net.DNSError{IsNotFound: true}},
		"DNS fails":               {err: &net.DNSError{Err: "server misbehaving"}, why: "server misbehaving"},
	} {
		finder := DNS{service, func(_ context.Context, host string) ([]string, error) {
			if host != "qwen.llm.svc" {
				return nil, errors.New("asked for " + host)
			}
			return test.ips, test.err
		}}
		got, err := listed(t, finder)
		if got != test.want || (err == nil) != (test.why == "") || !strings.Contains(fmt.Sprint(err), test.why) {
			t.Errorf("%s: %q, %v", name, got, err)
		}
	}

	restored, err := Restore(DNS{Service: service}, "https://127.0.0.2:8443")
	if _, dialled := restored.Dial(); err != nil || restored.Hostname() != "qwen.llm.svc" || dialled != "127.0.0.2:8443" {
		t.Errorf("restored %s at %s, %v", restored.BaseURL(), dialled, err)
	}
}

func writeFiles(t *testing.T, contents ...string) Files {
	t.Helper()
	folder := t.TempDir()
	for i, content := range contents {
		if err := os.WriteFile(filepath.Join(folder, fmt.Sprintf("job%d.json", i)), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return Files{filepath.Join(folder, "job*.json")}
}

func TestFiles(t *testing.T) {
	for want, contents := range map[string][]string{
		"":                                  {`[]`, `[{"targets": []}]`, `[{"targets": null}]`},
		"http://gpu3:8000":                  {`[{"labels": {"job": "idle"}}, {"targets": ["gpu3:8000"]}]`},
		"http://gpu1:8000 http://gpu2:8000": {`[{"targets": ["gpu2:8000"], "labels": {"job": "x"}}]`, "\ufeff[{\"targets\":\r\n[\"GPU1:8000\", \"gpu2:8000\"]}]\r\n"},
		"https://gpu1/llm":                  {`[{"targets": ["gpu1"], "labels": {"__scheme__": "https", "__metrics_path__": "/llm/metrics"}}]`},
		"http://gpu1:1/engine_metrics":      {`[{"targets": ["gpu1:1"], "labels": {"__metrics_path__": "/engine_metrics"}}]`},
	} {
		if got, err := listed(t, writeFiles(t, contents...)); got != want || err != nil {
			t.Errorf("%q: got %q, %v; want %q", contents, got, err, want)
		}
	}
	if got, err := listed(t, writeFiles(t)); got != "" || err != nil {
		t.Errorf("no file: got %q, %v; want an empty list", got, err)
	}
}

func TestABadFileIsAnErrorAndNeverAShorterList(t *testing.T) {
	const good = `[{"targets": ["gpu1:8000"]}]`
	var crowd []string
	for port := range MaxReplicas {
		crowd = append(crowd, fmt.Sprintf(`"gpu2:%d"`, port+1))
	}
	bad := map[string]string{
		`{"targets": ["gpu2:8000"]}`:                                     "not in the file_sd format",
		`[{"target": ["gpu2:8000"]}]`:                                    "not in the file_sd format",
		`[{"targets": ["me:hunter2@gpu2:8000"]}]`:                        "takes no password",
		`[{"targets": ["http://gpu2:8000"]}]`:                            "must be host:port",
		`[{"targets": ["a"], "labels": {"__scheme__": "unix"}}]`:         "must be http or https",
		`[{"targets": ["a"], "labels": {"__metrics_path__": "/stats"}}]`: "must end in /metrics",
		`[{"targets": [` + strings.Join(crowd, ",") + `]}]`:              "2001 replicas",
		strings.Repeat(" ", maxFileBytes) + good:                         "up to 4 MiB",
	}
	for length := range len(good) {
		bad[good[:length]] = "job1.json is half-written"
	}
	for content, want := range bad {
		got, err := listed(t, writeFiles(t, good, content))
		if got != "" || err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.60q: got %q, %v; want %q", content, got, err, want)
		}
	}
	if _, err := listed(t, Files{filepath.Join(t.TempDir(), "unmounted", "*", "*.json")}); err == nil {
		t.Error("a missing folder gave an empty list")
	}
}

func FuzzFile(f *testing.F) {
	f.Add(`[{"targets": ["gpu1:8000", "[::1]:1"], "labels": {"__scheme__": "https", "__metrics_path__": "/a b/metrics"}}]`)
	f.Fuzz(func(t *testing.T, content string) {
		files := writeFiles(t, content)
		addresses, _ := List(t.Context(), files)
		for _, address := range addresses {
			if restored, err := Restore(files, address.String()); err != nil || restored.Key() != address.Key() {
				t.Errorf("%s is restored as %s, %v", address, restored, err)
			}
		}
	})
}
