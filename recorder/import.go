package recorder

import (
	"context"
	"io"
	"time"

	"github.com/tokrec/tokrec/recorder/internal/importer"
	"github.com/tokrec/tokrec/recorder/internal/importer/jsonl"
)

// ImportFile is JSON Lines of counter snapshots, plain or gzipped.
type ImportFile struct {
	// Name is for messages.
	Name    string
	Content io.Reader
}

// ImportOptions say how to import.
type ImportOptions struct {
	// Prefix goes before each target's name.
	Prefix string
	// Models gives a model's real name by the name in the lines.
	Models map[string]string
	// SkipBad passes over bad lines. Otherwise the first stops the import.
	SkipBad bool
	// Replace rebuilds each target's imported history from these files alone.
	Replace bool
	// TrustRestarts takes every fall for a restart, also where the lines look like those of several processes.
	TrustRestarts bool
	// OnProgress, if set, is called now and then with the number of lines read.
	OnProgress func(lines int)
}

// Imported is what an import has done.
type Imported struct {
	Targets  []ImportedTarget
	BadLines int
	// Warnings tell of unfinished lines, the first few bad lines, and tokens that are left out or may count twice.
	Warnings []string
}

// ImportedTarget counts one target's lines, or its steps in an import from Prometheus.
type ImportedTarget struct {
	Name string
	// Taken were new. AlreadyStored includes repeats within the files. Live are
	// from the target's first live reading on.
	Taken, AlreadyStored, Live int
	// First and Last are the times of the earliest and the latest.
	First, Last time.Time
}

// Import adds the history that a cron script has written. All of it lands or
// none, and importing a line again changes nothing.
func (r Recorder) Import(ctx context.Context, files []ImportFile, o ImportOptions) (Imported, error) {
	var sources []jsonl.File
	for _, file := range files {
		sources = append(sources, jsonl.File(file))
	}
	result, err := jsonl.Import(ctx, r.DB, sources, jsonl.Options{
		Options: importer.Options{Prefix: o.Prefix, Models: o.Models, Replace: o.Replace, TrustRestarts: o.TrustRestarts},
		SkipBad: o.SkipBad, Now: r.now(), OnProgress: o.OnProgress,
	})
	if err != nil {
		return Imported{}, err
	}
	imported := importedFrom(&result.Result)
	imported.BadLines = result.BadLines
	return imported, nil
}

func importedFrom(result *importer.Result) Imported {
	imported := Imported{Warnings: result.Warnings}
	for _, counts := range result.Targets() {
		imported.Targets = append(imported.Targets, ImportedTarget{
			Name: counts.Target, Taken: counts.Taken, AlreadyStored: counts.AlreadyStored, Live: counts.Live,
			First: time.UnixMilli(counts.FirstMs), Last: time.UnixMilli(counts.LastMs),
		})
	}
	return imported
}
