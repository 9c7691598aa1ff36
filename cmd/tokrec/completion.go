package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/alecthomas/kong"

	"github.com/tokrec/tokrec/cmd/tokrec/internal/complete"
	"github.com/tokrec/tokrec/cmd/tokrec/internal/config"
	"github.com/tokrec/tokrec/store"
)

type completionCmd struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"One of ${enum}."`
}

func (*completionCmd) Help() string {
	return `Examples:

  source <(tokrec completion bash)
  tokrec completion zsh > "$fpath[1]/_tokrec"
  tokrec completion fish > ~/.config/fish/completions/tokrec.fish`
}

func (c *completionCmd) Run(a *app) error {
	_, err := fmt.Fprint(a.stdout, complete.Script(c.Shell))
	return err
}

func (a *app) complete(root *kong.Node, words []string) error {
	for _, candidate := range complete.Candidates(root, words, a.targetNames) {
		a.printf("%s", candidate)
	}
	return nil
}

// targetNames returns what it can find at once, of the configured and the recorded targets.
func (a *app) targetNames(db, configPath string) (names []string) {
	a.flags = globalFlags{DB: db, Config: configPath, LockWait: config.Duration(200 * time.Millisecond)}
	w, err := a.recordingWorkspace()
	if err != nil {
		return nil
	}
	for _, t := range w.config.Targets {
		names = append(names, t.Name)
	}
	_ = w.db.View(context.Background(), func(tx *store.Tx) error {
		names = append(names, tx.Names()...)
		return nil
	})
	slices.Sort(names)
	return slices.Compact(names)
}
