package main

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tokrec/tokrec/cmd/tokrec/internal/config"
	"github.com/tokrec/tokrec/cron"
	"github.com/tokrec/tokrec/internal/endpoint"
	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/recorder"
)

func absolute(path string) string {
	if abs, err := filepath.Abs(path); err == nil {
		return abs
	}
	return path
}

// ownPath prefers the name on PATH, which outlives an upgrade where a link's target may not.
func ownPath() (string, error) {
	path, err := os.Executable()
	if err != nil {
		return "", fmt.Errorf("cannot tell where this program is: %w", err)
	}
	if found, err := exec.LookPath("tokrec"); err == nil && !isTemporary(found) && sameFile(path, found) {
		return absolute(found), nil
	}
	return path, nil
}

func isTemporary(path string) bool {
	slashed := filepath.ToSlash(path)
	for _, folder := range []string{os.TempDir(), "/tmp", "/var/tmp", "/dev/shm", "/private/tmp", "/private/var/folders"} {
		if strings.HasPrefix(slashed, strings.TrimSuffix(filepath.ToSlash(folder), "/")+"/") {
			return true
		}
	}
	// `go run` also runs programs from its cache, in a folder named by a hash and "-d".
	const cachedFolderLength = 64 + len("-d")
	folder := filepath.Base(filepath.Dir(path))
	return strings.Contains(slashed, "/go-build") || len(folder) == cachedFolderLength && strings.HasSuffix(folder, "-d")
}

// objections lists why the job would work now and fail later.
func (p *plan) objections() (objections []string) {
	if isTemporary(p.job.Program) {
		objections = append(objections, p.job.Program+" is in a temporary folder, as with `go run`, and will vanish; "+
			"run `go install ./cmd/tokrec` and schedule with the installed tokrec")
	}
	for _, t := range p.targets {
		variable := t.APIKeyEnv
		if t.APIKey != "" {
			variable = keyVariable
		}
		if variable != "" {
			objections = append(objections, fmt.Sprintf("the key of %s is in $%s, which a scheduled tick does not see; "+
				"put it in a file, and name that as the target's api_key_file in the config", cmp.Or(t.Name, t.Address), variable))
		}
	}
	return objections
}

// dropped objects to each target that the old job reads and this one does not.
func (p *plan) dropped(old cron.Job) (objections []string) {
	then := &workspace{p.app, p.db, p.config}
	if old.Config != p.config.Path {
		if loaded, err := config.Load(old.Config); err == nil {
			then.config = loaded
		}
	}
	var scheduled []recorder.Target
	if len(old.Targets) == 0 {
		scheduled = then.config.Targets
	}
	for _, spec := range old.Targets {
		// One that no longer resolves is not being recorded either.
		if targets, err := then.targets("cron install", []string{spec}); err == nil {
			scheduled = append(scheduled, targets...)
		}
	}
	key := func(t recorder.Target) string {
		address, _ := endpoint.Parse(t.Address) // checked when the target was made
		return address.Key()
	}
	for _, was := range scheduled {
		if !slices.ContainsFunc(p.targets, func(t recorder.Target) bool { return key(t) == key(was) || t.Name == was.Name && t.Name != "" }) {
			objections = append(objections, fmt.Sprintf("%s is scheduled now, and the new entry drops it; name it too to keep it", cmp.Or(was.Name, was.Address)))
		}
	}
	return objections
}

// changedFrom tells of the old job's flags that this one, perhaps by oversight, does not repeat.
func (p *plan) changedFrom(old cron.Job) (changes []string) {
	if old.Probe && !p.job.Probe {
		changes = append(changes, "the old entry had --probe; give that again to keep it")
	}
	if old.Every != 0 && old.Every != p.job.Every {
		changes = append(changes, "the old entry ran every "+plain.Duration(old.Every)+"; give that as --every to keep it")
	}
	return changes
}
