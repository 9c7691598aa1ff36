package main

import (
	"context"
	"io"
	"os"
	"slices"

	"github.com/tokrec/tokrec/internal/atomicfile"
	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/query"
)

// checkOutput refuses to let -o replace the database or the config, under any of their names.
func (w *workspace) checkOutput(path string) error {
	switch {
	case sameFile(expandHome(path), w.db.Path):
		return usagef("-o %s would overwrite the database; choose another file", path)
	case slices.ContainsFunc(w.db.Files(), func(own string) bool { return sameFile(expandHome(path), own) }):
		return usagef("-o %s would overwrite the database's lock; choose another file", path)
	case sameFile(expandHome(path), w.config.Path):
		return usagef("-o %s would overwrite the config; choose another file", path)
	}
	return nil
}

func sameFile(a, b string) bool {
	aInfo, aErr := os.Stat(a)
	bInfo, bErr := os.Stat(b)
	return aErr == nil && bErr == nil && os.SameFile(aInfo, bInfo)
}

// writeOutput writes to standard output for "" or "-", and otherwise a file, whole or not at all.
func (w *workspace) writeOutput(path string, write func(io.Writer, query.Style) error) error {
	if path == "" || path == "-" {
		return write(w.stdout, w.queryStyle())
	}
	ctx, stop := interruptible()
	defer stop()
	return atomicfile.Write(expandHome(path), func(out io.Writer) error {
		if err := write(contextWriter{ctx, out}, query.Style{Unicode: true}); err != nil {
			return err
		}
		return ctx.Err()
	})
}

// contextWriter fails once its context has ended.
type contextWriter struct {
	ctx context.Context
	out io.Writer
}

func (u contextWriter) Write(p []byte) (int, error) {
	if err := u.ctx.Err(); err != nil {
		return 0, err
	}
	return u.out.Write(p)
}

// escapingWriter keeps control characters from a terminal.
type escapingWriter struct{ out io.Writer }

func (s escapingWriter) Write(p []byte) (int, error) {
	_, err := io.WriteString(s.out, plain.Lines(string(p)))
	return len(p), err
}
