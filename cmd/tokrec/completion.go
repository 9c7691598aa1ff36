package main

import (
	"fmt"

	"github.com/alecthomas/kong"

	"github.com/tokrec/tokrec/cmd/tokrec/internal/complete"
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
	configuredNames := func() (names []string) {
		if w, err := a.workspace(); err == nil {
			for _, t := range w.config.Targets {
				names = append(names, t.Name)
			}
		}
		return names
	}
	for _, candidate := range complete.Candidates(root, words, configuredNames) {
		a.say("%s", candidate)
	}
	return nil
}
