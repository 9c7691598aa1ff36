package recorder

import (
	"context"

	"github.com/tokrec/tokrec/recorder/internal/importer"
	"github.com/tokrec/tokrec/recorder/internal/importer/jsonl"
	"github.com/tokrec/tokrec/recorder/internal/importer/prometheus"
)

type (
	// ImportFile is JSON Lines of counter snapshots, plain or gzipped.
	ImportFile = jsonl.File
	// PrometheusImport says which samples to import.
	PrometheusImport = prometheus.Request
	// ImportOptions say how to import from either.
	ImportOptions = importer.Options
	// Imported is what an import has done.
	Imported = importer.Result
	// ImportedTarget counts one target's lines or steps.
	ImportedTarget = importer.Counts
)

// Import adds the history that a cron script has written. All of it lands or
// none, and importing a line again changes nothing.
func (r Recorder) Import(ctx context.Context, files []ImportFile, options ImportOptions) (Imported, error) {
	return jsonl.Import(ctx, r.DB, r.now(), files, options)
}

// ImportPrometheus stitches raw samples into the targets' imported histories, as
// if they were live readings. It commits as it goes, so after an error the
// ledger holds the earlier samples, and the result has their warnings.
func (r Recorder) ImportPrometheus(ctx context.Context, request PrometheusImport) (Imported, error) {
	return prometheus.Import(ctx, r.DB, r.now(), r.Transport, request)
}
