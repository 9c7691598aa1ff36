// Package targets resolves the names and addresses on a command line: into
// servers to read, or into the names of targets that the database holds.
package targets

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tokrec/tokrec/cmd/tokrec/internal/config"
	"github.com/tokrec/tokrec/cmd/tokrec/internal/paths"
	"github.com/tokrec/tokrec/internal/endpoint"
	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

// KeyVariable holds the key for targets that have none configured.
const KeyVariable = "TOKREC_API_KEY"

// Resolver turns arguments of the form [NAME=]ADDRESS, NAME or [NAME=]@FILE into
// targets. It looks a name up in the config, and then in the database.
type Resolver struct {
	Config *config.Config
	DB     store.DB
	// Command is the one whose arguments these are. Only "record" takes saved scrapes.
	Command string
	// Stdin is the saved scrape of @-.
	Stdin io.Reader

	// stored is read when it is first needed, so that a tick on configured targets does not pay for it.
	stored    catalog
	storedErr error
}

// Resolve returns the targets of the arguments, or with no arguments all
// configured ones. If some do not resolve, it returns the others with an error
// for each, so that one stale name need not stop a tick. The errors for wrong
// arguments wrap [recorder.ErrBadTarget].
func (r *Resolver) Resolve(ctx context.Context, args []string) ([]recorder.Target, error) {
	if len(args) == 0 && len(r.Config.Targets) == 0 {
		return nil, badTargetf("no target is given or configured; name a server, as in `tokrec %s :8000`, "+
			"or let `tokrec setup` find this machine's", r.Command)
	}
	if len(args) == 0 {
		return slices.Clone(r.Config.Targets), nil
	}
	var targets []recorder.Target
	var failures []error
	for _, arg := range args {
		target, err := r.resolve(ctx, arg)
		switch {
		case r.storedErr != nil:
			return nil, r.storedErr // no target can be recorded in this database
		case err != nil:
			failures = append(failures, err)
		default:
			targets = append(targets, target)
		}
	}
	return targets, errors.Join(failures...)
}

func (r *Resolver) resolve(ctx context.Context, arg string) (recorder.Target, error) {
	name, place := r.Split(arg)
	if file, isSaved := strings.CutPrefix(place, "@"); isSaved {
		return r.savedScrape(name, file)
	}
	if configured := r.Config.Named(place); configured != nil && name == "" {
		return *configured, nil
	}
	address, err := endpoint.Parse(place)
	if err == nil {
		return r.atAddress(name, address), nil
	}
	if name != "" {
		return recorder.Target{}, badTargetf("%w", err)
	}
	return r.recordedAs(ctx, place, err)
}

// Split takes [NAME=]PLACE apart. An = inside a URL, a file's name or a configured name does not count.
func (r *Resolver) Split(arg string) (name, place string) {
	name, place, ok := strings.Cut(arg, "=")
	isInsidePlace := strings.HasPrefix(name, "@") || strings.Contains(name, "://") || strings.Contains(name, "/federate?")
	if !ok || isInsidePlace || r.Config.Named(arg) != nil {
		return "", arg
	}
	return name, place
}

// atAddress returns a target with the settings that the config has for its address. name may be empty.
func (r *Resolver) atAddress(name string, address endpoint.Address) recorder.Target {
	target := recorder.Target{Address: address.String()}
	if configured := r.Config.AtAddress(address); configured != nil {
		// The config's spelling is kept, so that its key never goes from https to http.
		target = *configured
		if at := slices.IndexFunc(configured.Replicas, address.Is); at >= 0 {
			// One replica must not be recorded as the whole target.
			target.Name = ""
			target.Address = configured.Replicas[at]
			target.Replicas = nil
		}
	}
	target.Name = cmp.Or(name, target.Name)
	if target.APIKeyFile == "" && target.APIKeyEnv == "" {
		target.APIKey = os.Getenv(KeyVariable)
	}
	return target
}

// recordedAs returns the target at the address that the database has for a
// name. addressErr says why the name is not itself an address.
func (r *Resolver) recordedAs(ctx context.Context, name string, addressErr error) (recorder.Target, error) {
	if r.stored == nil {
		r.stored, r.storedErr = readCatalog(ctx, r.DB)
	}
	if r.storedErr != nil {
		return recorder.Target{}, r.storedErr
	}
	stored := r.stored.named(name)
	if stored.damage != nil {
		return recorder.Target{}, stored.damage
	}
	if address, err := endpoint.Parse(stored.address); err == nil {
		return r.atAddress(name, address), nil
	}
	if strings.ContainsAny(name, ":/@") {
		return recorder.Target{}, badTargetf("%w", addressErr)
	}
	return recorder.Target{}, badTargetf("no target with an address is named %q; give a configured name, or an address like :8000 or host:8000", name)
}

func (r *Resolver) savedScrape(name, file string) (recorder.Target, error) {
	if r.Command != "record" {
		return recorder.Target{}, badTargetf("only `tokrec record` reads a saved scrape; give `tokrec %s` a server's address", r.Command)
	}
	source := r.Stdin
	defaultName := "stdin"
	if file != "-" {
		f, err := os.Open(paths.ExpandHome(file))
		if err != nil {
			return recorder.Target{}, fmt.Errorf("cannot read the saved scrape: %w", err)
		}
		defer f.Close()
		source = f
		defaultName = plain.Text(filepath.Base(file))
	}
	content, err := readScrape(source)
	if err != nil {
		return recorder.Target{}, fmt.Errorf("cannot read the saved scrape: %w", err)
	}
	target := recorder.Target{Name: cmp.Or(name, defaultName), Saved: content}
	if configured := r.Config.Named(target.Name); configured != nil {
		target.UserLabel = configured.UserLabel
	}
	return target, nil
}

// readScrape reads a little more than a body may have, so that a longer file is refused as a body is.
func readScrape(source io.Reader) ([]byte, error) {
	const serverBytes, gatewayBytes = 65 << 20, 257 << 20
	content, err := io.ReadAll(io.LimitReader(source, serverBytes))
	if err != nil || len(content) < serverBytes || !bytes.Contains(content, []byte("\nlitellm_")) {
		return content, err
	}
	rest, err := io.ReadAll(io.LimitReader(source, gatewayBytes-serverBytes))
	return append(content, rest...), err
}

// Label is what a message calls a target that may have no name yet.
func Label(t recorder.Target) string { return cmp.Or(t.Name, t.Address) }

// DoubleCountWarnings has a warning for each target whose address the config knows under another name.
func DoubleCountWarnings(c *config.Config, targets []recorder.Target) (warnings []string) {
	for _, t := range targets {
		address, err := endpoint.Parse(t.Address)
		if err != nil {
			continue
		}
		if configured := c.AtAddress(address); configured != nil && configured.Name != "" && configured.Name != t.Name {
			warnings = append(warnings, fmt.Sprintf("%s: its address is configured as %s, and reading both counts it twice; keep to one name",
				Label(t), configured.Name))
		}
	}
	return warnings
}

// badTarget is a [recorder.ErrBadTarget] with words of its own.
type badTarget struct{ error }

func (badTarget) Is(target error) bool { return target == recorder.ErrBadTarget }

func badTargetf(format string, values ...any) error {
	return badTarget{fmt.Errorf(format, values...)}
}
