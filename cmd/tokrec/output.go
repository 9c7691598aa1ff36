package main

import (
	"context"
	"io"
	"slices"

	"github.com/tokrec/tokrec/cmd/tokrec/internal/paths"
	"github.com/tokrec/tokrec/internal/atomicfile"
	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/query"
)

// checkOutput refuses to let -o replace the database or the config, under any of their names.
func (w *workspace) checkOutput(path string) error {
	switch {
	case paths.Same(expandHome(path), w.db.Path):
		return usagef("-o %s would overwrite the database; choose another file", path)
	case slices.ContainsFunc(w.db.Files(), func(own string) bool { return paths.Same(expandHome(path), own) }):
		return usagef("-o %s would overwrite the database's lock; choose another file", path)
	case paths.Same(expandHome(path), w.config.Path):
		return usagef("-o %s would overwrite the config; choose another file", path)
	}
	return nil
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

// contextWriter is a writer that fails once its context has ended.
type contextWriter struct {
	ctx context.Context
	out io.Writer
}

func (c contextWriter) Write(p []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.out.Write(p)
}

// escapingWriter escapes control characters, so that a terminal does not act on them.
type escapingWriter struct{ out io.Writer }

func (s escapingWriter) Write(p []byte) (int, error) {
	_, err := io.WriteString(s.out, plain.Lines(string(p)))
	return len(p), err
}
