package prometheus

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/recorder/internal/engine"
	"github.com/tokrec/tokrec/recorder/internal/importer"
	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/recorder/internal/stitch"
	"github.com/tokrec/tokrec/store"
)

// commit stores a batch in one transaction. It reads each target's cursor in
// that transaction, so imports that run at once take each step only once.
func (r *run) commit(ctx context.Context, batch []scrape) error {
	byTarget, err := r.observations(batch)
	if err != nil {
		return err
	}
	untilMs := batch[len(batch)-1].stepEndMs
	w, err := r.db.Lock(ctx)
	if err != nil {
		return err
	}
	defer w.Unlock()
	err = w.Update(ctx, func(tx *store.Tx) error {
		if err := r.appendSteps(tx, byTarget, untilMs); err != nil {
			return err
		}
		for name := range r.continued {
			if byTarget[name] == nil {
				if err := r.advanceCursor(tx, name, untilMs); err != nil {
					return err
				}
			}
		}
		return nil
	})
	if err == nil {
		r.committedMs = untilMs
	}
	return err
}

// observations turns a batch into one observation for each target and step.
func (r *run) observations(batch []scrape) (map[string][]*importer.Observation, error) {
	byTarget := map[string][]*importer.Observation{}
	for i, s := range batch {
		batch[i].samples = nil // so that the samples and their readings are not all in memory together
		target, err := r.TargetName(s.replica.name)
		if err != nil {
			return nil, fmt.Errorf("the label %s cannot name the targets: %w; choose another with --name-label", r.NameLabel, err)
		}
		if s.hasTwoCounts() {
			r.result.WarnOnce(target, "two processes", "two processes seem to have the instance "+plain.Excerpt(s.replica.instance)+
				", and only one is counted; tell them apart with --name-label, or import each with its own --match and --prefix")
		}
		steps := byTarget[target]
		if len(steps) == 0 || steps[len(steps)-1].AtMs != s.stepEndMs {
			steps = append(steps, &importer.Observation{
				Observation:  stitch.Observation{AtMs: s.stepEndMs, HasReplicas: true, MinIntervalMs: r.steps.lengthMs},
				DefaultModel: cmp.Or(r.Models[s.replica.name], s.replica.name),
			})
			byTarget[target] = steps
		}
		step := steps[len(steps)-1]
		step.Answers = append(step.Answers, s.answer())
	}
	return byTarget, nil
}

func (s scrape) answer() observed.Answer {
	read := engine.AnswerOfSorted
	if s.mayRepeat {
		read = engine.Answer
	}
	answer := read(s.samples)
	answer.Address = cmp.Or(s.replica.instance, "(no instance)")
	answer.ClockMs = s.atMs
	// The address already names the instance, and events would name it twice.
	instance := instanceLabel + "=" + strconv.Quote(s.replica.instance)
	for i, source := range answer.Sources {
		answer.Sources[i].Name = strings.TrimPrefix(strings.TrimPrefix(source.Name, instance), ",")
		if source.Reading != nil && hasLostTokenSums(source.Reading) {
			answer.Status = observed.Status{State: store.NoMetrics, Detail: "the samples have TGI's requests but not its tokens, " +
				"which are the _sum series of histograms; turn convert_classic_histograms_to_nhcb off for this job, or set always_scrape_classic_histograms"}
			answer.Sources = nil
			break
		}
	}
	return answer
}

// hasLostTokenSums reports whether a TGI has finished requests, and yet no token series was stored.
func hasLostTokenSums(r *observed.Reading) bool {
	hasFinished := func(c observed.Counter) bool { return c.Field == store.Requests && c.Value > 0 }
	return r.Engine == "tgi" && slices.ContainsFunc(r.Counters, hasFinished) && !slices.ContainsFunc(r.Counters, observed.IsToken)
}

// appendSteps adds the steps that the targets lack. It takes all of them in order
// of time, since the index compares each process with the latest readings of others.
func (r *run) appendSteps(tx *store.Tx, byTarget map[string][]*importer.Observation, untilMs int64) error {
	type targetStep struct {
		history *importer.History
		*importer.Observation
	}
	var histories []*importer.History
	var all []targetStep
	for _, name := range slices.Sorted(maps.Keys(byTarget)) {
		h, steps, err := r.prepare(tx, name, byTarget[name], untilMs)
		if err != nil {
			return err
		}
		if h != nil {
			histories = append(histories, h)
		}
		for _, step := range steps {
			all = append(all, targetStep{h, step})
		}
	}
	importer.ShareIndex(r.query, histories...)
	slices.SortStableFunc(all, func(a, b targetStep) int { return cmp.Compare(a.AtMs, b.AtMs) })
	for _, step := range all {
		if err := step.history.Append(step.Observation, &r.result); err != nil {
			return err
		}
	}
	for _, h := range histories {
		if err := h.Save(); err != nil {
			return err
		}
	}
	return nil
}

// prepare moves a target's cursor to untilMs. It returns the history and the steps that it lacks, or neither.
func (r *run) prepare(tx *store.Tx, name string, steps []*importer.Observation, untilMs int64) (*importer.History, []*importer.Observation, error) {
	h, err := importer.Load(tx, name)
	if err != nil {
		return nil, nil, err
	}
	if !r.seen[name] {
		if r.Replace && !h.IsEmpty() {
			if err := h.CheckCanReplaceFrom(firstSampleMs(steps[0])); err != nil {
				return nil, nil, err
			}
			if err := h.Clear(&r.result); err != nil {
				return nil, nil, err
			}
		}
		r.seen[name] = true
		r.wasImported[name] = !h.IsEmpty()
	}
	if h.Cursor.Prometheus == nil && !h.IsEmpty() {
		return nil, nil, fmt.Errorf("%s has a history from JSON Lines, which samples cannot continue; "+
			"use --prefix to keep both, or --replace to rebuild it from the samples", name)
	}

	steps = r.newSteps(h, steps)
	if len(steps) == 0 {
		return nil, nil, r.advanceCursor(tx, name, untilMs)
	}
	if err := h.CheckCanAddUntil(steps[len(steps)-1].AtMs); err != nil {
		return nil, nil, err
	}
	// Only what follows an earlier run is late. A first import of a closed month would change it, and is refused.
	if r.wasImported[name] || r.isResumed {
		h.BookLateTokens()
	}
	h.Cursor.Prometheus = &importer.PrometheusCursor{Query: r.query, AfterMs: r.readAfterMs, UntilMs: untilMs}
	r.continued[name] = true
	return h, steps, r.leaveOutSuspects(h, steps)
}

func firstSampleMs(step *importer.Observation) int64 {
	return slices.MinFunc(step.Answers, func(a, b observed.Answer) int { return cmp.Compare(a.ClockMs, b.ClockMs) }).ClockMs
}

// newSteps counts a target's steps, and returns those that are to be stitched.
func (r *run) newSteps(h *importer.History, steps []*importer.Observation) []*importer.Observation {
	t := h.Target()
	counts := r.result.Of(t.Name)
	counts.FirstMs = cmp.Or(counts.FirstMs, steps[0].AtMs)
	counts.LastMs = steps[len(steps)-1].AtMs

	var fresh []*importer.Observation
	for _, step := range steps {
		// An earlier run may have ended within this step.
		step.Answers = slices.DeleteFunc(step.Answers, func(a observed.Answer) bool { return a.ClockMs <= h.EndMs() })
		switch {
		case h.IsLive(step.AtMs):
			counts.Live++
		case len(step.Answers) > 0:
			counts.Taken++
			fresh = append(fresh, step)
		default:
			counts.AlreadyStored++
			r.warnIfNotStored(h, step.AtMs)
		}
	}
	return fresh
}

// warnIfNotStored warns of a skipped step that an earlier import cannot be trusted to hold.
func (r *run) warnIfNotStored(h *importer.History, stepEndMs int64) {
	t := h.Target()
	switch {
	case stepEndMs+r.steps.lengthMs <= t.Imported.FirstAttemptMs:
		r.result.WarnOnce(t.Name, "earlier samples", "its samples before "+importer.FormatTime(t.Imported.FirstAttemptMs)+
			" are left out, since an import from Prometheus only adds later ones; to have them, run it again with --replace")
	case h.Cursor.Prometheus.Query != r.query:
		r.result.WarnOnce(t.Name, "another query", "its samples up to "+importer.FormatTime(h.EndMs())+
			" are skipped, since that time was imported with another URL, tenant or --match; if these are other servers, give them their own --prefix")
	}
}

// advanceCursor moves the cursor of a target that has no new steps up to a
// time, so that a target that has gone does not hold every later run back.
func (r *run) advanceCursor(tx *store.Tx, name string, untilMs int64) error {
	h, err := importer.Load(tx, name)
	if err != nil {
		return err
	}
	cursor := h.Cursor.Prometheus
	if cursor == nil || cursor.Query != r.query || cursor.UntilMs >= untilMs || cursor.UntilMs < r.afterMs {
		return nil
	}
	cursor.AfterMs = min(cursor.AfterMs, r.readAfterMs)
	cursor.UntilMs = untilMs
	return h.Save()
}
