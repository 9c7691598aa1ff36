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
	for _, candidate := range complete.Candidates(root, words, a.knownNames) {
		a.printf("%s", candidate)
	}
	return nil
}

// knownNames returns the configured and recorded names that it can find at once.
func (a *app) knownNames(db, configPath string) (targetNames, ownerNames []string) {
	a.flags = globalFlags{DB: db, Config: configPath, LockWait: config.Duration(200 * time.Millisecond)}
	w, err := a.recordingWorkspace()
	if err != nil {
		return nil, nil
	}
	for _, t := range w.config.Targets {
		targetNames = append(targetNames, t.Name)
	}
	for _, owner := range w.config.Billing.Owners {
		ownerNames = append(ownerNames, owner.Name)
	}
	_ = w.db.View(context.Background(), func(tx *store.Tx) error { // a shell has no place to show an error
		targetNames = append(targetNames, tx.Names()...)
		return nil
	})
	slices.Sort(targetNames)
	slices.Sort(ownerNames)
	return slices.Compact(targetNames), slices.Compact(ownerNames)
}
