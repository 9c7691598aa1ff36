// Package prometheus imports raw samples from any server with Prometheus's query API.
//
// One goroutine fetches chunks of time and keeps the scrapes that matter. Another
// stitches them and commits as it goes, so the ledger is never locked across
// the network, and an interrupted import goes on from its last commit.
package prometheus

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/tokrec/tokrec/internal/endpoint"
	"github.com/tokrec/tokrec/recorder/internal/fetch"
	"github.com/tokrec/tokrec/recorder/internal/importer"
	"github.com/tokrec/tokrec/store"
)

const (
	defaultHistory = 90 * 24 * time.Hour
	// newestLeft is left for the next run, since samples can take minutes to reach a cluster's storage.
	newestLeft = 5 * time.Minute
)

// Request says which samples to import. Only URL is needed.
type Request struct {
	importer.Options
	// URL is what comes before /api/v1/query, on any server with Prometheus's query API.
	URL string
	// APIKey is sent as a bearer token, unless Header has an Authorization.
	APIKey string
	Header http.Header
	// CAFile holds the certificates of a private CA.
	CAFile string
	// Timeout bounds each query; 0 means 3 minutes.
	Timeout time.Duration

	// Match narrows the series, as in {cluster="a"}.
	Match string
	// NameLabel is the label whose values are the targets; empty means "job". Each `instance` is a replica.
	NameLabel string
	// Step is the length of the stored intervals, a second at least; 0 means 5 minutes.
	Step time.Duration
	// Without Since, the import goes on from the last one with the same URL, tenant, Match,
	// NameLabel and Prefix, or takes 90 days. It always leaves the newest 5 minutes.
	Since, Until time.Time
	// OnProgress, if set, is called from another goroutine with the time reached and the share, from 0 to 1, that is done.
	OnProgress func(reached time.Time, share float64)
}

// run is one import.
type run struct {
	Request
	db store.DB
	// query is the digest that this import's cursors carry.
	query string
	// The samples in (afterMs, steps.untilMs] are read.
	afterMs int64
	steps   steps
	// continued are the targets that this query has been imported into.
	continued map[string]bool
	// Earlier runs have read (readAfterMs, resumeMs] for all of them. resumeMs is 0 if there were none.
	readAfterMs, resumeMs int64
	// isResumed says that this run starts at resumeMs.
	isResumed bool
	// seen are the targets that this run has had samples for, and wasImported those of them that had an imported history.
	seen, wasImported map[string]bool
	// committedMs is the end of the last step that is stored, or 0.
	committedMs int64
	result      importer.Result
}

// Import stitches a server's samples into the ledger. What it has committed stays if it fails.
func Import(ctx context.Context, db store.DB, now time.Time, transport http.RoundTripper, request Request) (importer.Result, error) {
	request.NameLabel = cmp.Or(request.NameLabel, "job")
	c, err := newClient(request, transport)
	if err != nil {
		return importer.Result{}, err
	}
	defer c.server.Close()
	identity := strings.Join([]string{c.server.Address.Key(), request.Header.Get("X-Scope-OrgID"), request.Match, request.NameLabel, request.Prefix}, "\n")
	digest := sha256.Sum256([]byte(identity))
	r := &run{
		Request: request, db: db, query: fmt.Sprintf("%x", digest[:12]),
		continued: map[string]bool{}, seen: map[string]bool{}, wasImported: map[string]bool{},
	}
	err = r.importAll(ctx, c, now)
	return r.result, err
}

func (r *run) importAll(ctx context.Context, c *client, now time.Time) error {
	if err := r.db.View(ctx, r.findCursors); err != nil && !errors.Is(err, store.ErrNoDatabase) {
		return err
	}
	if err := r.chooseWindow(now); err != nil {
		return err
	}
	err := r.fetchAndCommit(ctx, c)
	switch {
	case err == nil:
		return r.finish(ctx)
	case r.committedMs == 0:
		return fmt.Errorf("%w; nothing was stored", err)
	}
	return fmt.Errorf("%w; the samples up to %s are stored, and the next run goes on from there", err, importer.FormatTime(r.committedMs))
}

func newClient(o Request, transport http.RoundTripper) (*client, error) {
	base := strings.TrimRight(o.URL, "/")
	for _, apiPath := range []string{"/api/v1/query", "/api/v1"} {
		base = strings.TrimSuffix(base, apiPath)
	}
	address, err := endpoint.Parse(base)
	if err != nil {
		return nil, err
	}
	hasOwnKey := o.Header.Get("Authorization") != ""
	if hasOwnKey {
		o.APIKey = ""
	}
	server, err := fetch.NewClient(address, o.APIKey, o.CAFile, transport)
	if err != nil {
		return nil, err
	}
	return &client{
		server: server, header: o.Header, hasKey: hasOwnKey || o.APIKey != "",
		timeout: cmp.Or(o.Timeout, 3*time.Minute), selector: selectorFor(o.Match),
	}, nil
}

// findCursors finds where earlier imports of the same query ended.
func (r *run) findCursors(tx *store.Tx) error {
	for _, name := range tx.Names() {
		h, err := importer.Load(tx, name)
		if err != nil {
			continue // the damage is reported if this import has samples for that target
		}
		if cursor := h.Cursor.Prometheus; cursor != nil && cursor.Query == r.query {
			r.continued[name] = true
			r.readAfterMs = max(r.readAfterMs, cursor.AfterMs)
			r.resumeMs = min(cmp.Or(r.resumeMs, cursor.UntilMs), cursor.UntilMs)
		}
	}
	return nil
}

func (r *run) chooseWindow(now time.Time) error {
	stepMs := max(cmp.Or(r.Step, 5*time.Minute), time.Second).Milliseconds()
	r.steps = steps{lengthMs: stepMs, untilMs: now.Add(-newestLeft).UnixMilli() / stepMs * stepMs}
	if !r.Until.IsZero() {
		r.steps.untilMs = min(r.steps.untilMs, r.Until.UnixMilli())
	}
	r.afterMs = r.steps.untilMs - defaultHistory.Milliseconds() - 1
	if !r.Since.IsZero() {
		r.afterMs = r.Since.UnixMilli() - 1
	}
	// A command that is repeated after an interruption has a start that has been read already.
	startsInReadTime := r.afterMs >= r.readAfterMs && r.afterMs <= r.resumeMs
	r.isResumed = r.resumeMs != 0 && !r.Replace && (r.Since.IsZero() || startsInReadTime)
	if r.isResumed {
		r.afterMs = r.resumeMs
		return nil
	}
	r.readAfterMs = r.afterMs
	if r.afterMs >= r.steps.untilMs {
		return errors.New("there is no whole step to import yet, since the newest 5 minutes are left for the next run; give an earlier --since")
	}
	return nil
}

func (r *run) fetchAndCommit(ctx context.Context, c *client) error {
	fetchCtx, stopFetching := context.WithCancel(ctx)
	defer stopFetching()
	batches := make(chan []scrape)
	var fetchErr error
	go func() {
		defer close(batches)
		fetchErr = r.fetch(fetchCtx, c, batches)
	}()
	var commitErr error
	for batch := range batches {
		if commitErr == nil {
			commitErr = r.commit(ctx, batch)
		}
		if commitErr != nil {
			stopFetching()
		}
	}
	if commitErr == nil && fetchErr != nil {
		return fmt.Errorf("cannot import from %s: %w", c.server.Address, fetchErr)
	}
	return commitErr
}

// finish reports an import that found nothing, and warns of what only the whole import shows.
func (r *run) finish(ctx context.Context) error {
	if len(r.seen) == 0 {
		noSamples := fmt.Sprintf("the server has no samples of vLLM, llama.cpp, SGLang or TGI from %s to %s",
			importer.FormatTime(r.afterMs+1), importer.FormatTime(r.steps.untilMs))
		if r.Match != "" {
			noSamples += " that match " + r.Match
		}
		switch {
		case r.resumeMs == 0 || r.Replace:
			return errors.New(noSamples + "; check --match, --since and any tenant's --header; nothing was stored")
		case r.steps.untilMs-r.afterMs > time.Hour.Milliseconds():
			r.result.Warnf("%s; check that it still scrapes the servers", noSamples)
		}
		return nil
	}
	for name := range r.Models {
		if target, _ := r.TargetName(name); !r.seen[target] && !r.continued[target] {
			r.result.Warnf("no series has %s=%q, for which --model gives a real name", r.NameLabel, name)
		}
	}
	// A run from cron would repeat this warning for ever.
	if r.Prefix != "" || r.resumeMs != 0 {
		return nil
	}
	return r.db.View(ctx, func(tx *store.Tx) error {
		r.result.WarnOfOtherNames(tx, "samples")
		return nil
	})
}
