package importer

import (
	"iter"
	"slices"
	"sync"

	"github.com/tokrec/tokrec/recorder/internal/stitch"
)

// Stream is observations for one history. They must be in order and later than
// that history, and each is used only until the next is asked for.
type Stream struct {
	History      *History
	Observations iter.Seq[*Observation]
}

// Append stitches each stream into its history, and saves that with its cursor.
//
// Stitching takes most of an import's time, so the streams are stitched side by
// side, a block at a time. Only the calling goroutine uses the transaction.
func Append(result *Result, streams ...Stream) error {
	var unfinished []*appender
	for _, stream := range streams {
		next, stop := iter.Pull(stream.Observations)
		defer stop()
		unfinished = append(unfinished, &appender{History: stream.History, next: next})
	}
	for len(unfinished) > 0 {
		var stitching sync.WaitGroup
		for _, a := range unfinished {
			stitching.Go(a.stitchBlock)
		}
		stitching.Wait()
		for _, a := range unfinished {
			if err := a.store(result); err != nil {
				return err
			}
		}
		unfinished = slices.DeleteFunc(unfinished, func(a *appender) bool { return a.isFinished })
	}
	return nil
}

// appender is a stream while it is stitched.
type appender struct {
	*History
	next       func() (*Observation, bool)
	isFinished bool
	alerts     []stitch.Alert
}

func (a *appender) stitchBlock() {
	const intervalsPerBlock = 3072 // as many as the store puts in an imported block
	batch := &a.stitched.Batch
	for len(batch.Intervals) < intervalsPerBlock {
		o, ok := a.next()
		if !ok {
			a.isFinished = true
			return
		}
		a.stitched.DefaultModel = o.DefaultModel
		before := len(batch.Intervals)
		a.alerts = append(a.alerts, a.stitched.Record(o.Observation).Alerts...)
		if o.Annotate != nil && len(batch.Intervals) > before {
			o.Annotate(&batch.Intervals[len(batch.Intervals)-1])
		}
	}
}

func (a *appender) store(result *Result) error {
	for _, alert := range a.alerts {
		result.WarnOnce(a.Target().Name, alert.Subject, alert.Text)
	}
	a.alerts = nil
	if a.isFinished {
		return a.Save()
	}
	return a.stitched.Flush(a.tx)
}
