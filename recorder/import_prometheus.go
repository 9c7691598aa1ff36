package recorder

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/tokrec/tokrec/recorder/internal/importer"
	"github.com/tokrec/tokrec/recorder/internal/importer/prometheus"
)

// PrometheusImport says which samples to import. Only URL is needed.
type PrometheusImport struct {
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
	// Step is the length of the stored intervals; 0 means 5 minutes.
	Step time.Duration
	// Without Since, the import goes on from the last one with the same URL, tenant, Match,
	// NameLabel and Prefix, or takes 90 days. It always leaves the newest 5 minutes.
	Since, Until time.Time

	// Prefix goes before each target's name.
	Prefix string
	// Models gives, by the value of NameLabel, the model of series that name none.
	Models map[string]string
	// Replace rebuilds the imported history of each target that has samples.
	Replace bool
	// TrustRestarts takes every fall for a restart, also where an instance looks like several processes.
	TrustRestarts bool
	// OnProgress, if set, is called from another goroutine with the time reached and the share, from 0 to 1, that is done.
	OnProgress func(reached time.Time, share float64)
}

// ImportPrometheus stitches raw samples into the targets' imported histories, as
// if they were live readings. It commits as it goes, so after an error the
// ledger holds the earlier samples, and only the result's Warnings are set.
func (r Recorder) ImportPrometheus(ctx context.Context, p PrometheusImport) (Imported, error) {
	step := cmp.Or(p.Step, 5*time.Minute)
	if step < time.Second {
		return Imported{}, errors.New("the step of an import must be a second or longer")
	}
	result, err := prometheus.Import(ctx, r.DB, prometheus.Options{
		Options: importer.Options{Prefix: p.Prefix, Models: p.Models, Replace: p.Replace, TrustRestarts: p.TrustRestarts},
		URL:     p.URL, APIKey: p.APIKey, Header: p.Header, CAFile: p.CAFile, Transport: r.Transport, Timeout: cmp.Or(p.Timeout, 3*time.Minute),
		Match: p.Match, NameLabel: cmp.Or(p.NameLabel, "job"), Step: step,
		Now: r.now(), Since: p.Since, Until: p.Until, OnProgress: p.OnProgress,
	})
	if err != nil {
		return Imported{Warnings: result.Warnings}, err
	}
	return importedFrom(result), nil
}
