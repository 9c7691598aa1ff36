// Package config reads the config file.
package config

import (
	"cmp"
	"errors"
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

// Config is a checked config file. The zero value is having none.
type Config struct {
	// Path is absolute, or empty if there is no file.
	Path string
	// Zone may be nil for the system's; ZoneOrSystem never is.
	Zone    *time.Location
	Targets []recorder.Target
	Billing query.Billing

	// byAddress indexes Targets by their addresses' keys.
	byAddress map[string]int
}

// Load reads and checks a file.
func Load(path string) (*Config, error) {
	content, err := textfile.Read(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the config: %w; check --config and TOKREC_CONFIG", err)
	}
	c := &Config{byAddress: map[string]int{}}
	if c.Path, err = filepath.Abs(path); err != nil {
		return nil, err
	}
	err = c.take(content)
	if placed, ok := errors.AsType[placedError](err); ok {
		return nil, fmt.Errorf("%s line %d: %w", path, placed.line(content), placed.error)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

func (c *Config) take(content []byte) error {
	sections, err := parse(content)
	if err != nil {
		return err
	}
	takeZone := func(name string) (err error) {
		c.Zone, err = LoadZone(name)
		return err
	}
	if err := sections[0].read(checkedText("timezone", takeZone), textField("currency", &c.Billing.Currency)); err != nil {
		return err
	}
	for _, s := range sections[1:] {
		switch s.name {
		case "target":
			err = c.addTarget(s)
		case "price":
			err = c.addPrice(s)
		case "owner":
			err = c.addOwner(s)
		default:
			err = fmt.Errorf("unknown key %q; %s", s.name, layoutAdvice)
		}
		if _, isPlaced := errors.AsType[placedError](err); isPlaced {
			return err
		} else if err != nil {
			return placedError{err, s.offset}
		}
	}
	return nil
}

func (c *Config) addTarget(s *section) error {
	var t recorder.Target
	var address endpoint.Address
	err := s.read(
		checkedText("name", func(name string) error {
			if t.Name = name; c.Named(name) != nil {
				return fmt.Errorf("an earlier target is named %q too; give each its own name", name)
			}
			return endpoint.CheckName(name)
		}),
		checkedText("url", func(url string) (err error) {
			address, err = c.newAddress(url)
			return err
		}),
		boolField("probe", &t.Probe),
		textField("api_key_file", &t.APIKeyFile),
		checkedText("api_key_env", func(variable string) error {
			t.APIKeyEnv = variable
			return checkVariable(variable)
		}),
		textField("ca_file", &t.CAFile),
		durationField("timeout", &t.Timeout),
		durationField("min_interval", &t.MinInterval),
		textField("log", &t.Log),
	)
	switch {
	case err != nil:
		return err
	case address.String() == "":
		return errors.New(`this [[target]] has no url; add one like url = "http://127.0.0.1:8000"`)
	case t.APIKeyFile != "" && t.APIKeyEnv != "":
		return errors.New("this [[target]] has both api_key_file and api_key_env; keep one")
	}
	t.Address, t.APIKeyFile, t.CAFile, t.Log = address.String(), c.resolve(t.APIKeyFile), c.resolve(t.CAFile), c.resolve(t.Log)
	c.byAddress[address.Key()] = len(c.Targets)
	c.Targets = append(c.Targets, t)
	return nil
}

func (c *Config) newAddress(url string) (endpoint.Address, error) {
	url = strings.TrimSpace(url)
	if socket, ok := strings.CutPrefix(url, "unix://"); ok {
		url = "unix://" + c.resolve(socket)
	}
	address, err := endpoint.Parse(url)
	if err == nil && c.AtAddress(address) != nil {
		err = fmt.Errorf("an earlier target has the address %s too, which would count it twice; remove one", address.String())
	}
	return address, err
}

// checkVariable does not repeat the text, which may be the key itself.
func checkVariable(name string) error {
	if strings.Trim(strings.ToUpper(name), "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") != "" {
		return errors.New(`it takes the name of an environment variable, with no $, and never the key itself; write it like "BRAIN_KEY"`)
	}
	return nil
}

func (c *Config) matchFields(m *query.Match) []field {
	return []field{textField("target", &m.Target), textField("model", &m.Model), dateField("from", &m.From, c.ZoneOrSystem())}
}

func (c *Config) addPrice(s *section) error {
	var p query.Price
	fields := append(c.matchFields(&p.Match), priceField("prompt", &p.Prompt), priceField("cached", &p.Cached), priceField("generation", &p.Generation))
	if err := s.read(fields...); err != nil {
		return err
	}
	if p.Prompt == nil && p.Generation == nil {
		return errors.New("this [[price]] has neither prompt nor generation; add them, per million tokens")
	}
	c.Billing.Prices = append(c.Billing.Prices, p)
	return nil
}

func (c *Config) addOwner(s *section) error {
	var o query.Ownership
	if err := s.read(append(c.matchFields(&o.Match), textField("name", &o.Name))...); err != nil {
		return err
	}
	if o.Name == "" {
		return errors.New(`this [[owner]] has no name; add one like name = "research"`)
	}
	c.Billing.Owners = append(c.Billing.Owners, o)
	return nil
}

// ZoneOrSystem returns the config's zone, or else the system's.
func (c *Config) ZoneOrSystem() *time.Location {
	if c.Zone == nil {
		c.Zone = SystemZone()
	}
	return c.Zone
}

// resolve starts a path at the home folder for ~/, and otherwise at the config's folder.
func (c *Config) resolve(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		home, _ := os.UserHomeDir()
		return filepath.Join(cmp.Or(home, "~"), rest)
	}
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(c.Path), path)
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

// AtAddress returns the configured target at an address, or nil.
func (c *Config) AtAddress(address endpoint.Address) *recorder.Target {
	if i, ok := c.byAddress[address.Key()]; ok {
		return &c.Targets[i]
	}
	return nil
}
