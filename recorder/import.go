package recorder

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tokrec/tokrec/internal/endpoint"
	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/recorder/internal/backfill"
	"github.com/tokrec/tokrec/recorder/internal/importer/jsonl"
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
	// Warnings tell of torn lines, the first few bad lines, and what else needs a look.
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
	// Live readings are stamped after the last line, so a line far ahead would push them there too.
	im := importer{
		ImportOptions: o, files: files, latest: r.now().Add(store.ClockSlack),
		byName: map[string]*importedLines{}, byTarget: map[string]*importedLines{},
	}
	for i := range files {
		if err := im.read(ctx, int32(i)); err != nil {
			return Imported{}, err
		}
	}
	if err := im.prepare(); err != nil {
		return Imported{}, err
	}
	if len(im.result.Targets) == 0 {
		return im.result, nil
	}

	w, err := r.DB.Lock(ctx)
	if err != nil {
		return Imported{}, err
	}
	defer w.Unlock()
	err = w.Update(ctx, func(tx *store.Tx) error {
		for i := range im.result.Targets {
			if err := errors.Join(ctx.Err(), im.merge(tx, &im.result.Targets[i])); err != nil {
				return err
			}
		}
		im.warnOfOtherNames(tx)
		return nil
	})
	if err != nil {
		return Imported{}, err
	}
	return im.result, nil
}

type importer struct {
	ImportOptions
	files  []ImportFile
	latest time.Time
	// Names that differ only in the spaces at their ends share a target, and so its lines.
	byName, byTarget map[string]*importedLines
	count            int
	result           Imported
}

type importedLines struct {
	model backfill.Model
	lines []backfill.Line
}

func (im *importer) read(ctx context.Context, file int32) error {
	const linesPerProgress = 1 << 15
	name := im.files[file].Name
	reader, err := jsonl.NewReader(im.files[file].Content)
	for err == nil {
		var line jsonl.Line
		var model string
		model, line, err = reader.Next()
		if err == nil {
			if refusal := im.add(model, line, backfill.Origin{File: file, Number: int32(reader.Number())}); refusal != nil {
				return refusal
			}
		} else if bad, ok := errors.AsType[*jsonl.BadLine](err); ok {
			origin := backfill.Origin{File: file, Number: int32(bad.Number)}
			if err = nil; bad.Unfinished {
				im.warnf("%s is cut short, and was left out", im.place(origin))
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
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err // the file is named once
	}
	return fmt.Errorf("cannot read %s: %w; nothing was stored", name, err)
}

func (im *importer) add(model string, line jsonl.Line, origin backfill.Origin) error {
	if line.AtMs > im.latest.UnixMilli() {
		return im.bad(origin, fmt.Errorf("its time, %s, is in the future; check the clock and the zone of the host that wrote it", time.UnixMilli(line.AtMs).UTC().Format(time.RFC3339)))
	}
	target := im.byName[model]
	if target == nil {
		name := im.targetName(model)
		if err := endpoint.CheckName(name); err != nil {
			return im.bad(origin, err)
		}
		if target = im.byTarget[name]; target == nil {
			target = &importedLines{model: backfill.Model{Default: strings.TrimSpace(model)}}
		}
		im.byName[strings.Clone(model)], im.byTarget[name] = target, target
	}
	target.lines = append(target.lines, backfill.Line{
		AtMs: line.AtMs, Prompt: line.Prompt, Generation: line.Generation, Requests: line.Requests, Running: line.Running,
		Origin: origin,
	})
	return nil
}

// targetName spells out what a name may not hold; the model keeps the text as it is.
func (im *importer) targetName(name string) string {
	return strings.TrimSpace(plain.Text(im.Prefix + strings.TrimSpace(name)))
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
		im.warnf("%s was skipped: %v", im.place(origin), cause)
	}
	return nil
}

func (im *importer) warnf(format string, values ...any) {
	im.result.Warnings = append(im.result.Warnings, fmt.Sprintf(format, values...))
}

// prepare does all the checking that needs no database.
func (im *importer) prepare() error {
	if len(im.byTarget) == 0 && im.result.BadLines > 0 {
		return fmt.Errorf("no line could be read, so nothing was stored; %s", im.result.Warnings[0])
	}
	for _, name := range slices.Sorted(maps.Keys(im.Models)) {
		target := im.byTarget[im.targetName(name)]
		if target == nil {
			return fmt.Errorf("no line has the model %q, for which a real name is given; "+
				"write the name as the lines do, with no prefix; nothing was stored", name)
		}
		target.model.Name = im.Models[name]
	}
	for _, name := range slices.Sorted(maps.Keys(im.byTarget)) {
		lines, repeated, err := backfill.Tidy(im.byTarget[name].lines, im.conflict)
		if err != nil {
			return err
		}
		im.byTarget[name].lines = lines
		im.result.Targets = append(im.result.Targets, ImportedTarget{
			Name: name, AlreadyStored: repeated,
			First: time.UnixMilli(lines[0].AtMs), Last: time.UnixMilli(lines[len(lines)-1].AtMs),
		})
	}
	return nil
}

func (im *importer) conflict(kept, other backfill.Line) error {
	return im.bad(other.Origin, fmt.Errorf("%s gives other counts for the same model and time; "+
		"if they are two hosts, import each with its own --prefix", im.place(kept.Origin)))
}

func (im *importer) merge(tx *store.Tx, target *ImportedTarget) error {
	read := im.byTarget[target.Name]
	tally, err := backfill.Merge(tx, target.Name, read.model, read.lines, im.Replace)
	if inside, ok := errors.AsType[*backfill.InsideError](err); ok {
		return fmt.Errorf("%s: %w; nothing was stored", im.place(inside.Line.Origin), err)
	}
	if tally.KeptModel != "" {
		im.warnf("%s: the lines that were already stored keep the model %s; to change that, import all its files with --replace",
			target.Name, tally.KeptModel)
	}
	read.lines = nil
	target.Taken, target.Live = tally.Taken, tally.Live
	target.AlreadyStored += tally.Stored
	return err
}

// warnOfOtherNames is for a server that the lines and the recorder know by two
// names, which is the one way for an import to count something twice.
func (im *importer) warnOfOtherNames(tx *store.Tx) {
	if im.Prefix != "" {
		return // the lines are from another host
	}
	var imported, live store.Target
	for _, name := range tx.Names() {
		t, err := tx.Target(name)
		switch isInFiles := im.byTarget[name] != nil; {
		case err != nil: // damage is reported by whatever needs that target
		case isInFiles && t.Live.FirstCountedMs == 0 && t.Imported.LastReadingMs > imported.Imported.LastReadingMs:
			imported = *t
		case !isInFiles && t.Live.FirstCountedMs != 0 && (live.Name == "" || t.Live.FirstCountedMs < live.Live.FirstCountedMs):
			live = *t
		}
	}
	if live.Name != "" && live.Live.FirstCountedMs < imported.Imported.LastReadingMs {
		im.warnf("the lines of %s overlap the recording of %s; if that is one server, the overlap now counts twice: "+
			"`tokrec db forget --target` the first, `tokrec db rename` the second to its name, and import again", imported.Name, live.Name)
	}
}
