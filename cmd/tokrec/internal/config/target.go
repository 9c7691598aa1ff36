package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tokrec/tokrec/internal/endpoint"
	"github.com/tokrec/tokrec/recorder"
)

// targetEntry is a [[target]] as it is written. Durations are strings, because
// the decoder would take timeout = 10 for ten nanoseconds.
type targetEntry struct {
	Name        string   `toml:"name"`
	URL         string   `toml:"url"`
	URLs        []string `toml:"urls"`
	FileSD      string   `toml:"file_sd"`
	Probe       bool     `toml:"probe"`
	APIKeyFile  string   `toml:"api_key_file"`
	APIKeyEnv   string   `toml:"api_key_env"`
	CAFile      string   `toml:"ca_file"`
	Timeout     string   `toml:"timeout"`
	MinInterval string   `toml:"min_interval"`
	Log         string   `toml:"log"`
	Aliases     []string `toml:"aliases"`
	UserLabel   string   `toml:"user_label"`
}

func (c *Config) addTarget(entry targetEntry) (err error) {
	if err := entry.checkKeys(); err != nil {
		return err
	}
	if c.Named(entry.Name) != nil {
		return fmt.Errorf("name: an earlier target is named %q too; give each its own name", entry.Name)
	}
	target := recorder.Target{
		Name: entry.Name, FileSD: c.resolveGlob(entry.FileSD), Probe: entry.Probe, Log: entry.Log, UserLabel: entry.UserLabel,
		APIKeyFile: c.resolve(entry.APIKeyFile), APIKeyEnv: entry.APIKeyEnv, CAFile: c.resolve(entry.CAFile),
	}
	if !IsJournal(entry.Log) {
		target.Log = c.resolve(entry.Log)
	}
	if target.Timeout, err = optionalDuration(entry.Timeout); err != nil {
		return fmt.Errorf("timeout: %w", err)
	}
	if target.MinInterval, err = optionalDuration(entry.MinInterval); err != nil {
		return fmt.Errorf("min_interval: %w", err)
	}
	if entry.URL != "" {
		address, err := c.addAddress(entry.URL)
		if err != nil {
			return fmt.Errorf("url: %w", err)
		}
		target.Address = address.String()
	}
	for _, url := range entry.URLs {
		address, err := c.addAddress(url)
		if err != nil {
			return fmt.Errorf("urls: %w", err)
		}
		if address.DNS {
			return errors.New("urls: a dns+ address is a list by itself; give it as url")
		}
		target.Replicas = append(target.Replicas, address.String())
	}
	if target.Log != "" && HasReplicas(target) {
		return errors.New("a log belongs to one server, and this target has replicas; leave out log, or give each server a [[target]]")
	}
	c.Targets = append(c.Targets, target)
	return c.addAliases(entry)
}

func (c *Config) addAliases(entry targetEntry) error {
	for _, alias := range entry.Aliases {
		address, err := endpoint.Parse(strings.TrimSpace(alias))
		if err != nil {
			return fmt.Errorf("aliases: %w", err)
		}
		for name, others := range c.Aliases {
			if name != entry.Name && slices.ContainsFunc(others, address.Is) {
				return fmt.Errorf("aliases: %s is an alias of %s too; remove one", address, name)
			}
		}
		if c.Aliases == nil {
			c.Aliases = map[string][]string{}
		}
		c.Aliases[entry.Name] = append(c.Aliases[entry.Name], address.String())
	}
	return nil
}

// checkKeys checks what can be told from the entry alone.
func (e targetEntry) checkKeys() error {
	places := 0
	for _, isGiven := range []bool{e.URL != "", len(e.URLs) > 0, e.FileSD != ""} {
		if isGiven {
			places++
		}
	}
	switch {
	case places == 0:
		return errors.New(`it has no url; add one like url = "http://127.0.0.1:8000", or urls or file_sd for replicas`)
	case places > 1:
		return errors.New("it has more than one of url, urls and file_sd; keep one")
	case e.URL == "" && e.Name == "":
		return errors.New(`it has replicas and no name; add one like name = "qwen"`)
	case len(e.Aliases) > 0 && e.Name == "":
		return errors.New(`it has aliases and no name; add one like name = "qwen"`)
	case e.APIKeyFile != "" && e.APIKeyEnv != "":
		return errors.New("it has both api_key_file and api_key_env; keep one")
	case !isVariableName(e.APIKeyEnv):
		// The value is not repeated, since it may be the key itself.
		return errors.New(`api_key_env: it takes the name of an environment variable, with no $, and never the key itself; write it like "BRAIN_KEY"`)
	}
	if _, err := filepath.Match(e.FileSD, ""); err != nil {
		return fmt.Errorf(`file_sd: %q is not a pattern for files; write it like "targets/qwen*.json"`, e.FileSD)
	}
	if err := recorder.CheckUserLabel(e.UserLabel); err != nil {
		return err
	}
	if e.Name == "" {
		return nil
	}
	if err := endpoint.CheckName(e.Name); err != nil {
		return fmt.Errorf("name: %w", err)
	}
	return nil
}

// addAddress parses an address of the target that is being added, and indexes it.
func (c *Config) addAddress(url string) (endpoint.Address, error) {
	url = strings.TrimSpace(url)
	if socket, ok := strings.CutPrefix(url, "unix://"); ok {
		url = "unix://" + c.resolve(socket)
	}
	address, err := endpoint.Parse(url)
	if err != nil {
		return address, err
	}
	if _, isKnown := c.byAddress[address.Key()]; isKnown {
		return address, fmt.Errorf("the address %s is given earlier too, which would count it twice; remove one", address.String())
	}
	c.byAddress[address.Key()] = len(c.Targets)
	return address, nil
}

func isVariableName(name string) bool {
	return strings.Trim(strings.ToUpper(name), "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") == ""
}

func optionalDuration(text string) (time.Duration, error) {
	if text == "" {
		return 0, nil
	}
	var duration Duration
	err := duration.UnmarshalText([]byte(text))
	return time.Duration(duration), err
}

// IsJournal reports whether the value of log or --log names systemd's journal, and so is no path.
func IsJournal(log string) bool {
	return strings.HasPrefix(log, "journal:") || strings.HasPrefix(log, "journal-user:")
}

// HasReplicas reports whether a target is given by urls, file_sd or a dns+ address.
func HasReplicas(t recorder.Target) bool {
	return len(t.Replicas) > 0 || t.FileSD != "" || strings.HasPrefix(t.Address, "dns+")
}
