package main

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/tokrec/tokrec/internal/testutil/peers"
)

// month is a running VictoriaMetrics that has scraped ten vLLM servers, with
// all their metrics, every five minutes for 30 days. The first had one slow night.
type month struct {
	*peers.Server
	fleet peers.Fleet
	truth totals
}

// startMonth loads the samples, unless the folder has them. Stop the month when done.
func (b *bench) startMonth() (m month, err error) {
	days := max(b.scaled(30), 3)
	m.fleet = peers.Fleet{
		Servers: historyServers, Start: history{days: days}.start(), Length: time.Duration(days) * day, ScrapeInterval: tickInterval,
		SlowStart: historyEnd().Add(-11 * time.Hour), SlowEnd: historyEnd().Add(-8 * time.Hour),
	}
	name := fmt.Sprintf("fleet-%d-days", days)
	dataPath := filepath.Join(b.dir, name)
	dir, err := b.loadPeer(peers.VictoriaMetrics, name, func(w io.Writer) error {
		written, err := peers.WriteFleet(w, m.fleet)
		if err != nil {
			return err
		}
		truth := totals{}
		for job, usage := range written.Usage {
			truth["model-of-"+job] = usage
		}
		return writeTruth(dataPath, truth)
	})
	if err != nil {
		return m, err
	}
	m.truth, err = readTruth(dataPath)
	if err != nil {
		return m, err
	}
	m.Server, err = peers.VictoriaMetrics.Start(b.ctx, dir)
	return m, err
}

func (b *bench) monthLedgerPath() string { return b.path("month.db") }

// importMonthJob imports the whole month from an address, into a new ledger at each run.
func (b *bench) importMonthJob(m month, address string) *job {
	db := b.monthLedgerPath()
	j := b.tokrec(db, append([]string{"import", "--prometheus", address}, windowUntilEnd(m.fleet.Start)...)...)
	j.prepare = func() error { return os.RemoveAll(db) }
	j.check = func([]byte) error { return b.checkLedger(db, m.truth) }
	return j
}

func (b *bench) prometheusImport() ([]row, error) {
	m, err := b.startMonth()
	if err != nil {
		return nil, err
	}
	defer m.Stop()
	// A first import, through a proxy, warms the server and shows which requests curl is to make.
	requests, err := newRequestRecorder(m.URL)
	if err != nil {
		return nil, err
	}
	defer requests.proxy.Close()
	if err := b.race(1, b.importMonthJob(m, requests.proxy.URL)); err != nil {
		return nil, err
	}
	if err := os.WriteFile(b.path("curl.conf"), []byte(strings.Join(requests.curlEntries, "next\n")), 0o600); err != nil {
		return nil, err
	}
	curl := &job{args: []string{"curl", "--disable", "--config", b.path("curl.conf")}}
	curl.check = func(statuses []byte) error {
		if string(statuses) != strings.Repeat("200 ", len(requests.curlEntries)) {
			return fmt.Errorf("curl's %d requests ended with %.200q", len(requests.curlEntries), statuses)
		}
		return nil
	}

	whole := b.importMonthJob(m, m.URL)
	tenthArgs := append([]string{"import", "--prometheus", m.URL}, windowUntilEnd(historyEnd().Add(-m.fleet.Length/10))...)
	tenth := b.tokrec(b.path("tenth.db"), tenthArgs...)
	if err := b.race(1, tenth); err != nil {
		return nil, err
	}
	if err := b.raceSlow(whole, curl); err != nil {
		return nil, err
	}
	return []row{
		{work: "`import --prometheus` of the month", own: wall(whole), rivals: []rival{{"curl, making the same requests", wall(curl)}}, maxRatio: 2},
		{work: "that import: memory", own: memory(whole), rivals: []rival{{"a tenth of it", memory(tenth)}}, maxOwn: 128},
	}, nil
}

// requestRecorder is a proxy that notes each request that succeeds, as an entry of curl's config file.
type requestRecorder struct {
	proxy       *httptest.Server
	mutex       sync.Mutex
	curlEntries []string
}

func newRequestRecorder(serverURL string) (*requestRecorder, error) {
	server, err := url.Parse(serverURL)
	if err != nil {
		return nil, err
	}
	r := &requestRecorder{}
	r.proxy = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body) // a body that is cut short fails at the server
		request.Body = io.NopCloser(bytes.NewReader(body))
		entry := curlEntry(serverURL, request, body)
		forward := httputil.NewSingleHostReverseProxy(server)
		forward.ModifyResponse = func(response *http.Response) error {
			r.mutex.Lock()
			defer r.mutex.Unlock()
			if response.StatusCode == http.StatusOK {
				r.curlEntries = append(r.curlEntries, entry)
			}
			return nil
		}
		forward.ServeHTTP(w, request)
	}))
	return r, nil
}

// curlEntry has curl repeat a request, throw the answer away, and print its status.
func curlEntry(serverURL string, request *http.Request, body []byte) string {
	entry := fmt.Sprintf("url = %q\ngloboff\nsilent\noutput = %q\nwrite-out = \"%%{http_code} \"\n", serverURL+request.RequestURI, os.DevNull)
	if request.Method == http.MethodPost {
		entry += fmt.Sprintf("data-raw = %q\n", body)
	}
	if strings.Contains(request.Header.Get("Accept-Encoding"), "gzip") {
		entry += "compressed\n"
	}
	return entry
}
