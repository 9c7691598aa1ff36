// Package peers runs Prometheus and VictoriaMetrics for tests and benchmarks:
// on a free loopback port, with a folder of their own, scraping nothing.
package peers

import (
	"context"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// Peer is a time-series database, by the name of its program and its Debian package.
type Peer string

// The peers.
const (
	Prometheus      Peer = "prometheus"
	VictoriaMetrics Peer = "victoria-metrics"
)

// Title returns the name that people know.
func (p Peer) Title() string {
	if p == Prometheus {
		return "Prometheus"
	}
	return "VictoriaMetrics"
}

// Installed says which program is missing, or returns nil.
func (p Peer) Installed() error {
	programs := []string{string(p)}
	if p == Prometheus {
		programs = append(programs, "promtool")
	}
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("%s is not on PATH; on Debian, install the package %s", program, p)
		}
	}
	return nil
}

// Version returns the first line of the program's --version, or else its
// package's version: Debian's VictoriaMetrics prints none.
func (p Peer) Version(ctx context.Context) string {
	for _, args := range [][]string{{string(p), "--version"}, {"dpkg-query", "--show", string(p)}} {
		out, err := exec.CommandContext(ctx, args[0], args[1:]...).CombinedOutput()
		line, _, _ := strings.Cut(string(out), "\n")
		line, _, _ = strings.Cut(line, " (")
		if err == nil && line != "" {
			return strings.Join(strings.Fields(line), " ")
		}
	}
	return string(p) + " of unknown version"
}

// Load adds OpenMetrics files to the data in dir, packed as well as the peer
// can. No server may be running on dir.
func (p Peer) Load(ctx context.Context, dir string, files ...string) error {
	if p == VictoriaMetrics {
		return loadVictoriaMetrics(ctx, dir, files)
	}
	for _, file := range files {
		// promtool reads the whole file again for each block, of two hours by default.
		out, err := exec.CommandContext(ctx, "promtool", "tsdb", "create-blocks-from", "openmetrics",
			"--max-block-duration=8760h", file, storage(dir)).CombinedOutput()
		if err != nil {
			return fmt.Errorf("promtool cannot load %s: %w\n%s", file, err, out)
		}
	}
	return nil
}

func loadVictoriaMetrics(ctx context.Context, dir string, files []string) error {
	s, err := VictoriaMetrics.Start(ctx, dir)
	if err != nil {
		return err
	}
	defer s.Stop()
	for _, file := range files {
		if err := s.upload(ctx, file); err != nil {
			return err
		}
	}
	for _, path := range []string{"/internal/force_flush", "/internal/force_merge"} {
		if _, err := fetch(ctx, http.MethodGet, s.URL+path, nil); err != nil {
			return err
		}
	}
	// The merge begins and ends in the background.
	for {
		time.Sleep(100 * time.Millisecond)
		metrics, err := fetch(ctx, http.MethodGet, s.URL+"/metrics", nil)
		if err != nil || !strings.Contains(string(metrics), "\nvm_active_force_merges 1") {
			return err
		}
	}
}

func (s *Server) upload(ctx context.Context, file string) error {
	content, err := os.Open(file)
	if err != nil {
		return err
	}
	defer content.Close()
	_, err = fetch(ctx, http.MethodPost, s.URL+"/api/v1/import/prometheus", content)
	return err
}

func storage(dir string) string { return filepath.Join(dir, "storage") }

// StoredBytes returns the size of the samples and indexes in dir, without caches and logs.
func StoredBytes(dir string) (total int64, err error) {
	err = filepath.WalkDir(storage(dir), func(_ string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.Name() == "cache" || entry.Name() == "wal":
			return fs.SkipDir
		case entry.IsDir() || entry.Name() == "queries.active":
			return nil
		}
		info, err := entry.Info()
		if err == nil {
			total += info.Size()
		}
		return err
	})
	return total, err
}
