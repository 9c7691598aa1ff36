// Package config reads the config file.
package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"

	"github.com/tokrec/tokrec/internal/textfile"
	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/recorder"
)

// Config is a checked config file. The zero value is having none.
type Config struct {
	// Path is absolute, or empty if there is no file.
	Path string
	// Zone is nil for the system's.
	Zone    *time.Location
	Targets []recorder.Target
	Billing query.Billing

	// byAddress indexes Targets by their addresses' keys.
	byAddress map[string]int
}

type file struct {
	Timezone string        `toml:"timezone"`
	Currency string        `toml:"currency"`
	Targets  []targetEntry `toml:"target"`
	Prices   []priceEntry  `toml:"price"`
	Owners   []ownerEntry  `toml:"owner"`
}

type targetEntry struct {
	Name        string   `toml:"name"`
	URL         string   `toml:"url"`
	Probe       bool     `toml:"probe"`
	APIKeyFile  string   `toml:"api_key_file"`
	APIKeyEnv   string   `toml:"api_key_env"`
	CAFile      string   `toml:"ca_file"`
	Timeout     Duration `toml:"timeout"`
	MinInterval Duration `toml:"min_interval"`
	Log         string   `toml:"log"`
}

type matchEntry struct {
	Target string `toml:"target"`
	Model  string `toml:"model"`
	From   date   `toml:"from"`
}

type priceEntry struct {
	matchEntry
	Prompt     amount `toml:"prompt"`
	Cached     amount `toml:"cached"`
	Generation amount `toml:"generation"`
}

type ownerEntry struct {
	matchEntry
	Name string `toml:"name"`
}

// Load reads and checks a file.
func Load(path string) (*Config, error) {
	content, err := textfile.Read(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the config: %w", err)
	}
	var f file
	if err := toml.NewDecoder(bytes.NewReader(content)).DisallowUnknownFields().Decode(&f); err != nil {
		return nil, explain(path, err)
	}
	c := &Config{byAddress: map[string]int{}}
	if c.Path, err = filepath.Abs(path); err != nil {
		return nil, err
	}
	if err := c.take(f); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

// explain names the line, and never shows it: it may hold a key.
func explain(path string, err error) error {
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		line, _ := unknown.Errors[0].Position()
		key := unknown.Errors[0].Key()
		return fmt.Errorf("%s line %d: unknown key %q; %s", path, line, key[len(key)-1], knownKeys(key))
	}
	if decode, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := decode.Position()
		cause := strings.TrimPrefix(decode.Error(), "toml: ")
		if key := decode.Key(); len(key) > 0 && strings.HasPrefix(cause, "cannot ") {
			cause = fmt.Sprintf("%s has the wrong kind of value; text goes in quotes, true and false do not, "+
				"and an entry begins like [[target]]", key[len(key)-1])
		}
		return fmt.Errorf("%s line %d: %s", path, line, cause)
	}
	return fmt.Errorf("%s: %s", path, strings.TrimPrefix(err.Error(), "toml: "))
}

func knownKeys(key toml.Key) string {
	if len(key) > 1 {
		switch key[0] {
		case "target":
			return "a [[target]] has name, url, probe, api_key_file, api_key_env, ca_file, timeout, min_interval and log"
		case "price":
			return "a [[price]] has target, model, from, prompt, cached and generation"
		case "owner":
			return "an [[owner]] has name, target, model and from"
		}
	}
	return "the file has timezone and currency at its top, then [[target]], [[price]] and [[owner]] entries"
}

func (c *Config) take(f file) (err error) {
	if f.Timezone != "" {
		if c.Zone, err = LoadZone(f.Timezone); err != nil {
			return err
		}
	}
	for i, entry := range f.Targets {
		if err := c.addTarget(entry); err != nil {
			return fmt.Errorf("[[target]] number %d: %w", i+1, err)
		}
	}
	c.Billing.Currency = f.Currency
	for i, entry := range f.Prices {
		price := query.Price{Match: c.match(entry.matchEntry), Prompt: entry.Prompt.value, Cached: entry.Cached.value, Generation: entry.Generation.value}
		if price.Prompt == nil && price.Generation == nil {
			return fmt.Errorf("[[price]] number %d has no price; give it prompt and generation, per million tokens", i+1)
		}
		c.Billing.Prices = append(c.Billing.Prices, price)
	}
	for i, entry := range f.Owners {
		if entry.Name == "" {
			return fmt.Errorf("[[owner]] number %d has no name; add one", i+1)
		}
		c.Billing.Owners = append(c.Billing.Owners, query.Ownership{Match: c.match(entry.matchEntry), Name: entry.Name})
	}
	return nil
}

func (c *Config) match(entry matchEntry) query.Match {
	m := query.Match{Target: entry.Target, Model: entry.Model}
	if entry.From != "" {
		m.From, _ = query.ParseTime(string(entry.From), time.Now().In(c.ZoneOrSystem())) // checked when it was decoded
	}
	return m
}

// ZoneOrSystem returns the config's zone, or else the system's.
func (c *Config) ZoneOrSystem() *time.Location {
	if c.Zone == nil {
		c.Zone = SystemZone()
	}
	return c.Zone
}

func (c *Config) addTarget(entry targetEntry) error {
	if entry.URL == "" {
		return errors.New(`it has no url; add one like url = "http://127.0.0.1:8000"`)
	}
	if socket, ok := strings.CutPrefix(entry.URL, "unix://"); ok {
		entry.URL = "unix://" + c.resolve(socket)
	}
	address, err := recorder.ParseAddress(entry.URL)
	switch {
	case err != nil:
		return err
	case c.AtAddress(address) != nil:
		return fmt.Errorf("an earlier target has the address %s too, which would count it twice; remove one", address.URL)
	case entry.Name != "" && c.Named(entry.Name) != nil:
		return fmt.Errorf("an earlier target has the name %q too; give each its own", entry.Name)
	case entry.APIKeyFile != "" && entry.APIKeyEnv != "":
		return errors.New("it has both api_key_file and api_key_env; keep one")
	case entry.Name != "":
		err = recorder.CheckName(entry.Name)
	}
	c.byAddress[address.Key] = len(c.Targets)
	c.Targets = append(c.Targets, recorder.Target{
		Name: entry.Name, Address: address.URL, Probe: entry.Probe,
		APIKeyFile: c.resolve(entry.APIKeyFile), APIKeyEnv: entry.APIKeyEnv, CAFile: c.resolve(entry.CAFile), Log: c.resolve(entry.Log),
		Timeout: time.Duration(entry.Timeout), MinInterval: time.Duration(entry.MinInterval),
	})
	return err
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
func (c *Config) AtAddress(address recorder.Address) *recorder.Target {
	if i, ok := c.byAddress[address.Key]; ok {
		return &c.Targets[i]
	}
	return nil
}
