package schedule

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tokrec/tokrec/cmd/tokrec/internal/config"
	"github.com/tokrec/tokrec/cmd/tokrec/internal/targets"
	"github.com/tokrec/tokrec/cron"
	"github.com/tokrec/tokrec/internal/endpoint"
	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/recorder"
)

// Objections lists why the job would work now and fail later, or would record less than the entries that it replaces.
func (p *Plan) Objections(ctx context.Context, replaced []Entry) (objections []string) {
	if isTemporary(p.Job.Program) {
		objections = append(objections, p.Job.Program+" is in a temporary folder, as with `go run`, and will vanish; "+
			"run `go install ./cmd/tokrec` and schedule with the installed tokrec")
	}
	for _, t := range p.targets {
		variable := "the variable that api_key_env names" // the value may be a key that was pasted there
		if t.APIKey != "" {
			variable = "$" + targets.KeyVariable
		}
		if t.APIKey != "" || t.APIKeyEnv != "" {
			objections = append(objections, fmt.Sprintf("the key of %s is in %s, which a scheduled tick does not see; "+
				"put it in a file, and name that as the target's api_key_file in the config", targets.Label(t), variable))
		}
	}
	for _, old := range replaced {
		objections = append(objections, p.dropped(ctx, old.Job)...)
	}
	return objections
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

// dropped objects to each target, and to a log, that the old job reads and the plan does not.
func (p *Plan) dropped(ctx context.Context, old cron.Job) (objections []string) {
	resolver := *p.resolver
	if old.Config != p.Job.Config {
		if oldConfig, err := config.Load(old.Config); err == nil {
			resolver.Config = oldConfig
		}
	}
	// A target that no longer resolves is not being recorded, so it cannot be dropped.
	scheduled, _ := resolver.Resolve(ctx, old.Targets)
	for _, before := range scheduled {
		at := slices.IndexFunc(p.targets, func(t recorder.Target) bool { return isSameTarget(t, before) })
		switch {
		case at < 0:
			objections = append(objections, targets.Label(before)+" is scheduled now, and the new entry drops it; name it too to keep it")
		case old.Log != "" && p.targets[at].Log == "":
			objections = append(objections, fmt.Sprintf("%s is counted from the log %s now, and the new entry drops that; "+
				"give --log again, or set log in the config", targets.Label(before), old.Log))
		}
	}
	return objections
}

func isSameTarget(a, b recorder.Target) bool {
	if a.Name != "" && a.Name == b.Name {
		return true
	}
	address, err := endpoint.Parse(a.Address)
	return err == nil && address.Is(b.Address)
}

// Changes lists the flags of the replaced entries that the plan, perhaps by oversight, does not repeat.
func (p *Plan) Changes(replaced []Entry) (changes []string) {
	for _, old := range replaced {
		if old.Probe && !p.Job.Probe {
			changes = append(changes, "the old entry had --probe; give that again to keep it")
		}
		if old.Every != 0 && old.Every != p.Job.Every {
			changes = append(changes, "the old entry ran every "+plain.Duration(old.Every)+"; give that as --every to keep it")
		}
	}
	return changes
}
