// Package config reads the config file.
package config

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/tokrec/tokrec/internal/endpoint"
	"github.com/tokrec/tokrec/internal/textfile"
	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/recorder"
)

// Config is a checked config file. The zero value stands for having no file.
type Config struct {
	// Path is absolute, or empty if there is no file.
	Path string
	// Zone may be nil for the system's; ZoneOrSystem never is.
	Zone    *time.Location
	Targets []recorder.Target
	// Aliases holds, by a target's name, other addresses by which a gateway knows it.
	Aliases map[string][]string
	Billing query.Billing
	APIs    []query.API
	// BillingErr is a mistake in a price, an owner or an api. Billing is then empty, and
	// the rest is valid, so that recording can go on.
	BillingErr error

	// byAddress maps the key of each url, and of each of urls, to its place in Targets.
	byAddress map[string]int
}

// Load reads and checks a file. Callers that use prices or owners must check BillingErr too.
func Load(path string) (*Config, error) {
	content, err := textfile.Read(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the config: %w; check --config and TOKREC_CONFIG", err)
	}
	return parse(source{path, string(content)})
}

func parse(src source) (*Config, error) {
	path, err := filepath.Abs(src.path)
	if err != nil {
		return nil, err
	}
	c := &Config{Path: path, byAddress: map[string]int{}}

	file, err := src.decode()
	if err != nil {
		// If the file decodes without its prices and owners, the mistake is in one of those.
		c.BillingErr = err
		file, err = src.withoutBilling().decode()
		if err != nil {
			return nil, err
		}
	}
	if file.Timezone != "" {
		c.Zone, err = LoadZone(file.Timezone)
		if err != nil {
			return nil, fmt.Errorf("%s: timezone: %w", src.path, err)
		}
	}
	for i, entry := range file.Targets {
		if err := c.addTarget(entry); err != nil {
			return nil, src.entryError("target", i, err)
		}
	}
	if c.BillingErr == nil {
		c.Billing, c.BillingErr = c.readBilling(src, file)
	}
	return c, nil
}

// ZoneOrSystem returns the config's zone, or else the system's.
func (c *Config) ZoneOrSystem() *time.Location {
	if c.Zone == nil {
		c.Zone = SystemZone()
	}
	return c.Zone
}

// Named returns the configured target of a name, or nil.
func (c *Config) Named(name string) *recorder.Target {
	for i, t := range c.Targets {
		if t.Name == name && name != "" {
			return &c.Targets[i]
		}
	}
	return nil
}

// AtAddress returns the configured target that has an address as its url or among its urls, or nil.
func (c *Config) AtAddress(address endpoint.Address) *recorder.Target {
	if i, ok := c.byAddress[address.Key()]; ok {
		return &c.Targets[i]
	}
	return nil
}

// splitPath returns the folder at which a path of the file starts, and the
// rest: the home folder for ~/, none for an absolute path, else the config's folder.
func (c *Config) splitPath(path string) (folder, rest string) {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		home, _ := os.UserHomeDir()
		return cmp.Or(home, "~"), rest
	}
	if path == "" || filepath.IsAbs(path) {
		return "", path
	}
	return filepath.Dir(c.Path), path
}

// resolve makes a path absolute. An empty one stays empty.
func (c *Config) resolve(path string) string {
	folder, rest := c.splitPath(path)
	if folder == "" {
		return rest
	}
	return filepath.Join(folder, rest)
}

// resolveGlob is resolve for a pattern. The folder's own name must match literally.
func (c *Config) resolveGlob(pattern string) string {
	folder, rest := c.splitPath(pattern)
	escaper := strings.NewReplacer("[", "[[]", "*", "[*]", "?", "[?]", `\`, `\\`)
	return filepath.Join(escaper.Replace(filepath.ToSlash(folder)), rest)
}
