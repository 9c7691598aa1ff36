package recorder

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/recorder/internal/backfill"
	"github.com/tokrec/tokrec/recorder/internal/snapshot"
	"github.com/tokrec/tokrec/store"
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
	// OnProgress, if set, is called now and then with the number of lines read.
	OnProgress func(lines int)
}

// Imported is what an import made of its files.
type Imported struct {
	Targets  []ImportedTarget
	BadLines int
	// Warnings tell of torn lines and the first few bad lines.
	Warnings []string
}

// ImportedTarget counts one target's lines.
type ImportedTarget struct {
	Name string
	// Taken were new. AlreadyStored includes repeats within the files. Live are
	// from the target's first live reading on.
	Taken, AlreadyStored, Live int
	// First and Last are the times of the target's earliest and latest line.
	First, Last time.Time
}

// Import adds the history that a cron script has written. All of it lands or
// none, and importing a line again changes nothing.
func (r Recorder) Import(ctx context.Context, files []ImportFile, o ImportOptions) (Imported, error) {
	im := importer{ImportOptions: o, files: files, lines: map[string]*[]backfill.Line{}, latest: r.now().Add(24 * time.Hour)}
	for i := range files {
		if err := im.read(ctx, int32(i)); err != nil {
			return Imported{}, err
		}
	}
	names := slices.Sorted(maps.Keys(im.lines))
	for _, name := range names {
		if err := im.tidy(name); err != nil {
			return Imported{}, err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(o.Models)) {
		if im.lines[name] == nil {
			return Imported{}, fmt.Errorf("a real name is given for the model %q, which no line has; nothing was stored", name)
		}
	}
	if len(names) == 0 {
		return im.result, nil
	}

	w, err := r.DB.Lock(ctx)
	if err != nil {
		return Imported{}, err
	}
	defer w.Unlock()
	return im.result, w.Update(ctx, func(tx *store.Tx) error {
		for i, name := range names {
			if err := errors.Join(ctx.Err(), im.merge(tx, name, &im.result.Targets[i])); err != nil {
				return err
			}
		}
		return nil
	})
}

type importer struct {
	ImportOptions
	files  []ImportFile
	latest time.Time
	// lines are by the name that they carry.
	lines  map[string]*[]backfill.Line
	count  int
	result Imported
}

func (im *importer) read(ctx context.Context, file int32) error {
	const linesPerProgress = 1 << 15
	name := im.files[file].Name
	reader, err := snapshot.NewReader(im.files[file].Content)
	for err == nil {
		var line snapshot.Line
		line, err = reader.Next()
		if err == nil {
			if refusal := im.add(line, backfill.Origin{File: file, Number: int32(reader.Number())}); refusal != nil {
				return refusal
			}
		} else if bad, ok := errors.AsType[*snapshot.BadLine](err); ok {
			origin := backfill.Origin{File: file, Number: int32(bad.Number)}
			if err = nil; bad.Torn {
				im.result.Warnings = append(im.result.Warnings, im.place(origin)+" is cut short, and was left out")
			} else if refusal := im.bad(origin, bad.Err); refusal != nil {
				return refusal
			}
		}
		if im.count++; im.count%linesPerProgress == 0 && err == nil {
			if err = ctx.Err(); im.OnProgress != nil {
				im.OnProgress(im.count)
			}
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return fmt.Errorf("cannot read %s: %w; nothing was stored", name, err)
}

func (im *importer) add(line snapshot.Line, origin backfill.Origin) error {
	if line.AtMs > im.latest.UnixMilli() {
		return im.bad(origin, fmt.Errorf("its time, %s, is in the future", time.UnixMilli(line.AtMs).UTC().Format(time.RFC3339)))
	}
	lines := im.lines[line.Name]
	if lines == nil {
		if err := CheckName(im.targetName(line.Name)); err != nil {
			return im.bad(origin, err)
		}
		lines = new([]backfill.Line)
		im.lines[line.Name] = lines
	}
	*lines = append(*lines, backfill.Line{
		AtMs: line.AtMs, Prompt: line.Prompt, Generation: line.Generation, Requests: line.Requests, Running: line.Running,
		Origin: origin,
	})
	return nil
}

// targetName spells out what a name may not hold; the model keeps the text as it is.
func (im *importer) targetName(name string) string {
	return strings.TrimSpace(plain.Text(im.Prefix + name))
}

func (im *importer) place(origin backfill.Origin) string {
	return fmt.Sprintf("%s line %d", im.files[origin.File].Name, origin.Number)
}

// bad returns the error that stops the import, or nil if bad lines are skipped.
func (im *importer) bad(origin backfill.Origin, cause error) error {
	const badLinesShown = 5
	if !im.SkipBad {
		return fmt.Errorf("%s: %w; nothing was stored (--skip-bad passes over such lines)", im.place(origin), cause)
	}
	if im.result.BadLines++; im.result.BadLines <= badLinesShown {
		im.result.Warnings = append(im.result.Warnings, fmt.Sprintf("%s was skipped: %v", im.place(origin), cause))
	}
	return nil
}

func (im *importer) tidy(name string) error {
	lines, repeated, err := backfill.Tidy(*im.lines[name], func(kept, other backfill.Line) error {
		return im.bad(other.Origin, fmt.Errorf("%s gives other counts for the same model and time; "+
			"if they are two hosts, import each with its own --prefix", im.place(kept.Origin)))
	})
	if err != nil {
		return err
	}
	*im.lines[name] = lines
	im.result.Targets = append(im.result.Targets, ImportedTarget{
		Name: im.targetName(name), AlreadyStored: repeated,
		First: time.UnixMilli(lines[0].AtMs), Last: time.UnixMilli(lines[len(lines)-1].AtMs),
	})
	return nil
}

func (im *importer) merge(tx *store.Tx, name string, target *ImportedTarget) error {
	tally, err := backfill.Merge(tx, target.Name, backfill.Model{Name: im.Models[name], Default: name}, *im.lines[name], im.Replace)
	if inside, ok := errors.AsType[*backfill.InsideError](err); ok {
		return fmt.Errorf("%s: %w; nothing was stored", im.place(inside.Line.Origin), err)
	}
	delete(im.lines, name)
	target.Taken, target.Live = tally.Taken, tally.Live
	target.AlreadyStored += tally.Stored
	return err
}
