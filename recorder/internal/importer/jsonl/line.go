// Package jsonl reads the JSON Lines of counter snapshots that a cron script has written.
package jsonl

// Line is one snapshot of a server. Each count may be store.Unknown.
type Line struct {
	AtMs                                  int64
	Prompt, Generation, Requests, Running int64
}

func (l *Line) values() [5]*int64 {
	return [...]*int64{&l.AtMs, &l.Prompt, &l.Generation, &l.Requests, &l.Running}
}
