package main

import (
	"context"
	"io"

	"github.com/tokrec/tokrec/query"
)

type reportCmd struct {
	Output string            `short:"o" required:"" placeholder:"FILE.html" help:"The file to write, or - for standard output."`
	By     []query.Dimension `enum:"team,user" placeholder:"NAME" help:"List every team, user or both, in place of the ten largest users."`
	windowFlags
}

func (*reportCmd) Help() string {
	return `The page is one file with no script and no network, so it can be mailed or printed. The window is by default the last 24 hours. With --month and --owner it opens with that owner's statement.

Examples:

  tokrec report -o today.html
  tokrec report -o week.html --since 7d --price prompt=0.2,generation=0.6
  tokrec report -o november.html --month 2026-11 --target 'lab/*'
  tokrec report -o robotics.html --month last --owner robotics`
}

func (c *reportCmd) Run(a *app) error {
	w, err := a.workspace()
	if err != nil {
		return err
	}
	r, err := c.request(w, groupFlags{}, windowFlags{Since: "24h"})
	if err != nil {
		return err
	}
	r.By = c.By
	r.Statements = c.Month != "" && len(c.Owner) > 0
	if err := w.checkOutput(c.Output); err != nil {
		return err
	}
	return w.writeOutput(c.Output, func(out io.Writer, _ query.Style) error {
		warnings, err := query.WriteHTML(context.Background(), out, w.db, r)
		for _, warning := range warnings {
			w.warn("%s", warning)
		}
		return err
	})
}
