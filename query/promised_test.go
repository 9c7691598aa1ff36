package query_test

import (
	"context"
	"io"

	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/store"
)

type promisedReport[Row any] = func(context.Context, store.DB, query.Request) (*query.Report[Row], error)

// The functions that docs/go.md promises and no example calls. Changing one stops this file from compiling.
var (
	_ promisedReport[query.SummaryRow]    = query.Summary
	_ promisedReport[query.ThroughputRow] = query.Throughput
	_ promisedReport[query.RequestsRow]   = query.Requests
	_ promisedReport[query.LoadRow]       = query.Load
	_ promisedReport[query.LatencyRow]    = query.Latency
	_ promisedReport[query.ProbeRow]      = query.Probes
	_ promisedReport[query.EventRow]      = query.Events
	_ promisedReport[query.IncidentRow]   = query.Incidents
	_ promisedReport[query.RunRow]        = query.Runs

	_ func(now, before *query.Report[query.UsageRow]) *query.Report[query.UsageRow] = query.Compare
	_ func(context.Context, io.Writer, store.DB, query.Request) ([]string, error)   = query.WriteHTML
)
