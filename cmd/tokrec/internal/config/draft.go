package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/tokrec/tokrec/internal/atomicfile"
	"github.com/tokrec/tokrec/internal/textfile"
	"github.com/tokrec/tokrec/recorder"
)

// Draft is a config with additions that are not saved yet. It only ever adds lines.
type Draft struct {
	// Config is what the file would say with the additions.
	*Config

	// original is the file's bytes, or nil if there was no file.
	original []byte
	// text has Unix line ends and no byte-order mark. Save gives it the original's.
	text      string
	isChanged bool
}

// NewDraft reads a config, which need not exist.
func NewDraft(path string) (*Draft, error) {
	d := &Draft{}
	text, err := textfile.Read(path)
	if err == nil {
		d.original, err = os.ReadFile(path)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cannot read the config: %w; check --config and TOKREC_CONFIG", err)
	}
	d.text = string(text)
	d.Config, err = parse(source{path, d.text})
	if err != nil {
		return nil, err
	}
	return d, d.BillingErr
}

// addedKeys are the keys of a [[target]] that a draft can write.
type addedKeys struct {
	Name string `toml:"name,omitempty"`
	URL  string `toml:"url,omitempty"`
	Log  string `toml:"log,omitempty"`
}

func (k addedKeys) lines() string {
	encoded, _ := toml.Marshal(k) // any text can be encoded
	return string(encoded)
}

// AddTarget adds an entry with a target's name, address and log at the end.
func (d *Draft) AddTarget(t recorder.Target) error {
	entry := "[[target]]\n" + addedKeys{t.Name, t.Address, t.Log}.lines()
	before := d.text
	for before != "" && !strings.HasSuffix(before, "\n\n") {
		before += "\n"
	}
	return d.setText(before+entry, entry)
}

// AddLog gives a log to the entry of one of the draft's Targets.
func (d *Draft) AddLog(t *recorder.Target, log string) error {
	added := addedKeys{Log: log}.lines()
	headerLines := source{text: d.text}.headerLines("target")
	for i := range min(len(d.Targets), len(headerLines)) {
		if &d.Targets[i] == t {
			return d.setText(strings.Join(slices.Insert(strings.SplitAfter(d.text, "\n"), headerLines[i], added), ""), added)
		}
	}
	return fmt.Errorf("the targets in %s are not [[target]] entries; add this to the one for %s yourself: %s", d.Path, t.Address, strings.TrimSpace(added))
}

// setText takes a new text if it is a valid config. added is what is new in it.
func (d *Draft) setText(text, added string) error {
	parsed, err := parse(source{d.Path, text})
	if err != nil {
		return fmt.Errorf("the config cannot take these lines:\n%s%w", added, err)
	}
	d.Config = parsed
	d.text = text
	d.isChanged = true
	return nil
}

// IsChanged reports whether anything has been added.
func (d *Draft) IsChanged() bool { return d.isChanged }

// Save writes the file in UTF-8, unless someone else has changed it meanwhile.
func (d *Draft) Save() error {
	if !d.isChanged {
		return nil
	}
	if current, _ := os.ReadFile(d.Path); !bytes.Equal(current, d.original) {
		return fmt.Errorf("%s was edited meanwhile", d.Path)
	}
	text := d.text
	if bytes.Contains(d.original, []byte("\r\n")) {
		text = strings.ReplaceAll(text, "\n", "\r\n")
	}
	if bytes.HasPrefix(d.original, []byte(textfile.BOM)) {
		text = textfile.BOM + text
	}
	if err := os.MkdirAll(filepath.Dir(d.Path), 0o700); err != nil {
		return fmt.Errorf("cannot make the config's folder: %w", err)
	}
	return d.write([]byte(text))
}

// Restore undoes Save.
func (d *Draft) Restore() error {
	switch {
	case !d.isChanged:
		return nil
	case d.original == nil:
		return os.Remove(d.Path)
	}
	return d.write(d.original)
}

func (d *Draft) write(content []byte) error {
	return atomicfile.Write(d.Path, func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	})
}
