package discovery

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tokrec/tokrec/internal/endpoint"
	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/textfile"
)

const (
	maxFiles     = 10_000
	maxFileBytes = 4 << 20
)

// Files lists the targets in the JSON files that match a glob pattern. They are
// in Prometheus's file_sd format: [{"targets": ["gpu1:8000"], "labels": {…}}].
type Files struct{ Pattern string }

// targetGroup is one element of a file. Of its labels, only those that change an address are read.
type targetGroup struct {
	Targets []string `json:"targets"`
	Labels  struct {
		Scheme      string `json:"__scheme__"`
		MetricsPath string `json:"__metrics_path__"`
	} `json:"labels"`
}

// Check says why the pattern can never be used, or returns nil.
func (f Files) Check() error {
	if _, err := filepath.Match(f.Pattern, ""); err != nil {
		return fmt.Errorf("file_sd %q: %w", f.Pattern, err)
	}
	if extension := filepath.Ext(f.Pattern); extension == ".yml" || extension == ".yaml" {
		return fmt.Errorf("file_sd %q: only the JSON form is read, not YAML", f.Pattern)
	}
	return nil
}

// find gives up when ctx ends, since these files often lie on a network file system that can hang.
func (f Files) find(ctx context.Context) ([]endpoint.Address, error) {
	type result struct {
		addresses []endpoint.Address
		err       error
	}
	done := make(chan result, 1)
	go func() {
		addresses, err := f.readAll(ctx)
		done <- result{addresses, err}
	}()
	select {
	case r := <-done:
		return r.addresses, r.err
	case <-ctx.Done():
		return nil, fmt.Errorf("%s could not be read in time; check its file system", f.Pattern)
	}
}

func (f Files) readAll(ctx context.Context) ([]endpoint.Address, error) {
	// Glob hides errors, and a folder that is not mounted must not read as "no replicas".
	if err := checkReadable(fixedFolder(f.Pattern)); err != nil {
		return nil, fmt.Errorf("%w; check the folder of file_sd", err)
	}
	paths, err := filepath.Glob(f.Pattern)
	if err != nil {
		return nil, err
	}
	if len(paths) > maxFiles {
		return nil, fmt.Errorf("%s matches %d files, and %d at most are read; remove those of replicas that have ended", f.Pattern, len(paths), maxFiles)
	}
	var all []endpoint.Address
	for _, path := range paths {
		addresses, err := readFile(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue // its replica ended since the folder was listed
		}
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		all = append(all, addresses...)
	}
	return all, nil
}

// fixedFolder returns the deepest folder of a pattern that has no wildcard.
func fixedFolder(pattern string) string {
	folder := filepath.Dir(pattern)
	for strings.ContainsAny(folder, "*?[") && folder != filepath.Dir(folder) {
		folder = filepath.Dir(folder)
	}
	return folder
}

func checkReadable(folder string) error {
	file, err := os.Open(folder)
	if err != nil {
		return err
	}
	return file.Close()
}

func readFile(path string) ([]endpoint.Address, error) {
	if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > maxFileBytes) {
		return nil, fmt.Errorf("%s is not a plain file of up to 4 MiB; narrow the pattern of file_sd", path)
	}
	content, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	var groups []targetGroup
	err = json.Unmarshal(content, &groups)
	if _, isSyntax := errors.AsType[*json.SyntaxError](err); isSyntax {
		return nil, fmt.Errorf("%s is half-written or is not JSON (%w); write it under a name that file_sd does not match, then rename it", path, err)
	}
	hasNoTargets := func(g targetGroup) bool { return g.Targets == nil }
	// A group may lack its targets, but a misspelt key must not read as "no replicas".
	if err != nil || slices.ContainsFunc(groups, hasNoTargets) && hasUnknownKey(content) {
		return nil, fmt.Errorf(`%s is not in the file_sd format, which is [{"targets": ["gpu1:8000"]}]`, path)
	}

	var addresses []endpoint.Address
	for _, group := range groups {
		for _, target := range group.Targets {
			address, err := group.parse(target)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", path, err)
			}
			addresses = append(addresses, address)
		}
	}
	return addresses, nil
}

// hasUnknownKey reports whether a group has a key other than targets and labels.
func hasUnknownKey(content []byte) bool {
	var groups []struct{ Targets, Labels json.RawMessage }
	decoder := json.NewDecoder(bytes.NewReader(content))
	decoder.DisallowUnknownFields()
	return decoder.Decode(&groups) != nil
}

// parse makes an address of one of the group's targets, as Prometheus would.
func (g targetGroup) parse(target string) (endpoint.Address, error) {
	path := cmp.Or(g.Labels.MetricsPath, "/metrics")
	isKnownPage := strings.HasSuffix(path, "/metrics") || strings.HasSuffix(path, "/engine_metrics")
	if !strings.HasPrefix(path, "/") || !isKnownPage {
		return endpoint.Address{}, fmt.Errorf("__metrics_path__ is %q, and must end in /metrics or /engine_metrics", plain.Excerpt(path))
	}
	const maxTargetBytes = 1024
	if target == "" || len(target) > maxTargetBytes || strings.Contains(target, "://") {
		return endpoint.Address{}, errors.New("each of the targets must be host:port; for https, add the label __scheme__")
	}
	address, err := endpoint.Parse(cmp.Or(g.Labels.Scheme, "http") + "://" + target + path)
	if err == nil && (address.DNS || address.Socket != "") {
		return endpoint.Address{}, errors.New("__scheme__ must be http or https")
	}
	return address, err
}

// WhyEmpty implements [Finder].
func (f Files) WhyEmpty() string {
	return "no replica is listed in " + f.Pattern + "; start one, or check the pattern"
}
