package main

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tokrec/tokrec/cmd/tokrec/internal/config"
	"github.com/tokrec/tokrec/cmd/tokrec/internal/health"
	"github.com/tokrec/tokrec/cmd/tokrec/internal/show"
	"github.com/tokrec/tokrec/cmd/tokrec/internal/targets"
	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/internal/wildcard"
	"github.com/tokrec/tokrec/query"
)

type checkCmd struct {
	Ignore []problem.Check `enum:"recorder,unread,hung,probes,counting,ttft,waiting,cost,tokens" placeholder:"CHECK" help:"Leave out any of ${enum}."`
	Format string          `default:"table" enum:"table,json" help:"One of ${enum}."`

	TTFTP95   *config.Duration  `group:"Limits" name:"ttft-p95" placeholder:"2s" help:"Fail if the p95 time to first token is longer: of real traffic, or else of probes."`
	Waiting   *int64            `group:"Limits" placeholder:"20" help:"Fail if more requests were waiting at any reading."`
	MaxCost   *config.Money     `group:"Limits" placeholder:"AMOUNT" help:"Fail if the cost is higher, or unknown."`
	MaxTokens *int64            `group:"Limits" placeholder:"N" help:"Fail if there were more prompt and generated tokens."`
	By        []query.Dimension `group:"Limits" enum:"owner,team,user" placeholder:"NAME" help:"Hold each of these to --max-cost and --max-tokens by itself: any of ${enum}."`

	windowFlags
}

func (*checkCmd) Help() string {
	return `It reads only the database, prints a line for each finding, and exits 3 if there is any. It always checks that ticks run, that each target is read and counted, that none is hung and that probes succeed. Limits apply to the window, by default the last 15 minutes.

Examples:

  tokrec check
  tokrec check --ttft-p95 2s --waiting 20 --ignore unread
  tokrec check --month this --owner robotics --max-cost 1500
  tokrec check --month this --user alice --max-tokens 50000000
  tokrec check --month this --by user --max-cost 50`
}

func (c *checkCmd) Run(a *app) error {
	if c.Waiting != nil && *c.Waiting < 0 || c.MaxTokens != nil && *c.MaxTokens < 0 {
		return usagef("--waiting and --max-tokens must be 0 or more")
	}
	if len(c.By) > 0 && c.MaxCost == nil && c.MaxTokens == nil {
		return usagef("--by says who is held to a limit; add --max-cost or --max-tokens")
	}
	w, err := a.workspace()
	if err != nil {
		return err
	}
	request, err := c.request(w, groupFlags{}, windowFlags{Since: "15m"})
	if err != nil {
		return err
	}
	ctx := context.Background()
	snapshot, err := health.Read(ctx, w.db, request.Now)
	if err != nil {
		return err
	}
	findings, err := c.findings(ctx, w, snapshot, request)
	if err != nil {
		return err
	}

	damage := snapshot.Damage()
	ok := len(findings) == 0 && damage == nil
	switch {
	case c.Format == "json":
		err = show.FindingsJSON(w.stdout, ok, findings)
	case ok && isTerminal(w.stdout): // under cron, any output is mailed
		w.printf("Every check holds.")
	default:
		err = show.Findings(w.stdout, findings)
	}
	if ok || err != nil || damage != nil {
		return errors.Join(err, damage)
	}
	return checkFailedf("the check has %s", plain.Count(len(findings), "finding"))
}

func (c *checkCmd) findings(ctx context.Context, w *workspace, snapshot health.Snapshot, request query.Request) ([]problem.Problem, error) {
	selected, err := selectedTargets(ctx, w, snapshot, request)
	if err != nil {
		return nil, err
	}
	overLimits, err := c.limits().Problems(ctx, w.db, request)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(append(health.Failing(snapshot.Problems()), overLimits...), func(p problem.Problem) bool {
		return slices.Contains(c.Ignore, p.Kind.Entry().Check) || p.Target != "" && !slices.Contains(selected, p.Target)
	}), nil
}

func (c *checkCmd) limits() health.Limits {
	limits := health.Limits{TTFTP95: (*time.Duration)(c.TTFTP95), Waiting: c.Waiting, Tokens: c.MaxTokens, By: c.By}
	if c.MaxCost != nil {
		limits.Cost = &c.MaxCost.Decimal
	}
	return limits
}

// selectedTargets returns the targets that pass the request's filters. A filter
// that selects nothing is an error, or a mistyped one would pass for ever.
func selectedTargets(ctx context.Context, w *workspace, snapshot health.Snapshot, request query.Request) (names []string, _ error) {
	var all []string
	for _, t := range snapshot.Targets {
		all = append(all, t.Name)
	}
	for _, pattern := range request.Targets {
		if !slices.ContainsFunc(all, func(name string) bool { return wildcard.Match(pattern, name) }) {
			return nil, usagef("--target: %w", targets.NotFound(pattern, all))
		}
	}
	if len(request.Models)+len(request.Owners) == 0 && !request.ShowsUsers() {
		return slices.DeleteFunc(all, func(name string) bool { return !wildcard.MatchAny(request.Targets, name) }), nil
	}
	// All history is asked, because a server that is down has no model in a short window.
	request.Since = time.Time{}
	request.By = []query.Dimension{query.Owner, query.Target, query.Model}
	if request.ShowsUsers() {
		request.By = append(request.By, query.Team, query.User)
	}
	usage, err := query.Usage(ctx, w.db, request)
	if err != nil {
		return nil, err
	}
	var models, owners, teams, users []string
	for _, row := range usage.Rows {
		names = append(names, row.Target)
		models = append(models, row.Model)
		owners = append(owners, row.Owner)
		teams = append(teams, row.Team)
		users = append(users, row.User)
	}
	// A budget cannot be trusted while a gateway is not being read.
	ownersNameUsers := len(request.Billing.OwnersOfUsers(request.Now.UnixMilli())) > 0
	for _, t := range snapshot.Targets {
		if t.IsGateway && (request.ShowsUsers() || len(request.Owners) > 0 && ownersNameUsers) {
			names = append(names, t.Name)
		}
	}
	return names, cmp.Or(
		checkPatterns("user", request.Users, users), checkPatterns("team", request.Teams, teams),
		checkPatterns("model", request.Models, models), checkPatterns("owner", request.Owners, owners))
}

// checkPatterns returns an error for the first pattern that fits none of the names.
func checkPatterns(dimension string, patterns, names []string) error {
	for _, pattern := range patterns {
		if !slices.ContainsFunc(names, func(name string) bool { return wildcard.Match(pattern, name) }) {
			return usagef("no usage passes --%s %s and the other filters; `tokrec query usage --since all --by %[1]s` shows the names",
				dimension, plain.Quoted(pattern))
		}
	}
	return nil
}
