package main

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/tokrec/tokrec/cmd/tokrec/internal/config"
	"github.com/tokrec/tokrec/cmd/tokrec/internal/targets"
	"github.com/tokrec/tokrec/internal/endpoint"
	"github.com/tokrec/tokrec/recorder"
)

type prometheusFlags struct {
	Prometheus string          `placeholder:"URL" help:"Read raw samples from this server, which has Prometheus's query API. TOKREC_API_KEY is sent as a bearer token."`
	Match      string          `placeholder:"'{cluster=\"a\"}'" help:"Only the series with these labels."`
	NameLabel  string          `placeholder:"job" help:"Each value of this label is a target, and each instance one of its replicas."`
	Step       config.Duration `placeholder:"5m" help:"Store one interval for each step. Every sample is used."`
	Since      string          `placeholder:"TIME" help:"The start. Default: where the last import ended, or 90d."`
	Until      string          `placeholder:"TIME" help:"The end. The newest 5 minutes are always left for the next run."`
	Header     []string        `sep:"none" placeholder:"'NAME: VALUE'" help:"A header for each query, such as 'X-Scope-OrgID: lab'; repeatable."`
	CAFile     string          `name:"ca-file" placeholder:"PATH" help:"The certificates of a private CA."`
	Timeout    config.Duration `placeholder:"3m" help:"How long to wait for one query."`
}

func (c *importCmd) importPrometheus(w *workspace, options recorder.ImportOptions) (recorder.Imported, error) {
	request, err := c.request(w)
	if err != nil {
		return recorder.Imported{}, err
	}
	request.Options = options
	zone := w.config.ZoneOrSystem()
	request.OnProgress = func(reached time.Time, share float64) {
		w.progress(fmt.Sprintf("read up to %s (%.0f%%)", reached.In(zone).Format("2006-01-02 15:04"), 100*share))
	}
	ctx, stop := interruptible()
	defer stop()
	return w.recorder().ImportPrometheus(ctx, request)
}

// request checks the flags.
func (f prometheusFlags) request(w *workspace) (p recorder.PrometheusImport, err error) {
	p = recorder.PrometheusImport{
		URL: f.Prometheus, APIKey: strings.TrimSpace(os.Getenv(targets.KeyVariable)), CAFile: expandHome(f.CAFile), Timeout: time.Duration(f.Timeout),
		Match: strings.TrimSpace(f.Match), NameLabel: f.NameLabel, Step: time.Duration(f.Step),
	}
	if strings.Contains(p.URL, "@") {
		return p, usagef("--prometheus: a URL takes no password; set TOKREC_API_KEY, or give --header 'Authorization: Basic ...'")
	}
	if _, err := endpoint.Parse(p.URL); err != nil {
		return p, usagef("--prometheus: %w", err)
	}
	if p.Match != "" && (!strings.HasPrefix(p.Match, "{") || !strings.HasSuffix(p.Match, "}")) {
		return p, usagef(`--match takes labels in braces, with no metric's name; write it like '{cluster="a"}'`)
	}
	if p.Step != 0 && p.Step < time.Second {
		return p, usagef("--step must be a second or longer")
	}
	if p.Header, err = parseHeaders(f.Header); err != nil {
		return p, err
	}
	if f.Since == "all" {
		return p, usagef("--since: give a time, such as 400d or 2026-01-01; it may lie before the server's first sample")
	}
	if f.Since != "" {
		if p.Since, err = w.parseTime("--since", f.Since); err != nil {
			return p, err
		}
	}
	if f.Until != "" {
		if p.Until, err = w.parseTime("--until", f.Until); err != nil {
			return p, err
		}
		if !p.Since.Before(p.Until) {
			return p, usagef("--since must be before --until")
		}
	}
	return p, nil
}

// parseHeaders reads the values of --header. Its error repeats none, since they may be secret.
func parseHeaders(lines []string) (http.Header, error) {
	header := http.Header{}
	for _, line := range lines {
		name, value, hasColon := strings.Cut(line, ":")
		if !hasColon || name == "" || strings.ContainsAny(name, " \t") || strings.ContainsAny(line, "\r\n") {
			return nil, usagef("--header takes a name, a colon and a value; write it like 'X-Scope-OrgID: lab'")
		}
		header.Add(name, strings.TrimSpace(value))
	}
	return header, nil
}
