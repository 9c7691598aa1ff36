package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// build builds tokrec from the module in a folder, as that module's .goreleaser.yaml does.
func (b *bench) build(module, output string) error {
	config, err := os.ReadFile(filepath.Join(module, ".goreleaser.yaml"))
	if err != nil {
		return fmt.Errorf("%w; run this inside the checkout", err)
	}
	flags, err := buildFlags(string(config))
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(b.ctx, "go", slices.Concat([]string{"build"}, flags, []string{"-o", output, "./cmd/tokrec"})...)
	cmd.Dir = module
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("cannot build tokrec: %w\n%s", err, out)
	}
	return nil
}

// buildFlags returns the flags that GoReleaser's config gives `go build`, but for the version.
func buildFlags(config string) ([]string, error) {
	config = regexp.MustCompile(`#.*`).ReplaceAllString(config, "")
	lists := regexp.MustCompile(`(?s)\sflags:(.*?)\sldflags:\s+- ([^\n]*) -X `).FindStringSubmatch(config)
	if lists == nil {
		return nil, errors.New(".goreleaser.yaml must have flags, and then one line of ldflags that ends with -X")
	}
	flags := regexp.MustCompile(`-\w[^\s,\]]*`).FindAllString(lists[1], -1)
	return append(flags, "-ldflags="+strings.TrimSpace(lists[2])), nil
}
