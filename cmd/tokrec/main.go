// Command tokrec is a token ledger for self-hosted LLM servers.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"github.com/tokrec/tokrec/cmd/tokrec/internal/complete"
	"github.com/tokrec/tokrec/cmd/tokrec/internal/config"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

// command is a struct of flags that kong fills in.
type command struct {
	group, name, help string
	flags             any
}

func commands() []command {
	return []command{
		{"Start", "setup", "Find the servers on this machine, and schedule recording.", &setupCmd{}},
		{"Start", "demo", "Record a simulated week and show the reports.", &demoCmd{}},
		{"Start", "status", "Say whether recording is alive.", &statusCmd{}},
		{"Ask", "query", "Show usage, speed, latency, incidents or events over a window.", &queryCmd{}},
		{"Ask", "report", "Write a page of charts.", &reportCmd{}},
		{"Ask", "export", "Write the usage CSV to bill from, or OpenMetrics.", &exportCmd{}},
		{"Ask", "close", "Close a month, so that its bill no longer changes.", &closeCmd{}},
		{"Ask", "check", "Exit 3 if recording stopped, a server hangs or a limit is passed.", &checkCmd{}},
		{"Record", "record", "Read the servers' counters once.", &recordCmd{}},
		{"Record", "cron", "Schedule recording with cron or systemd.", &cronCmd{}},
		{"Record", "import", "Bring in history from Prometheus, a log or a file.", &importCmd{}},
		{"Measure", "probe", "Time real completions.", &probeCmd{}},
		{"Measure", "stall", "Measure how a long prompt holds up other requests.", &stallCmd{}},
		{"Maintain", "db", "Check, back up, repair and edit the database.", &dbCmd{}},
		{"Maintain", "completion", "Print a shell's completion script.", &completionCmd{}},
	}
}

type globalFlags struct {
	DB       string          `placeholder:"PATH" help:"The database. Default: $$TOKREC_DB, or ~/.local/share/tokrec/tokrec.db."`
	Config   string          `placeholder:"PATH" help:"The config file. Default: $$TOKREC_CONFIG, or ~/.config/tokrec/config.toml."`
	LockWait config.Duration `placeholder:"30s" help:"How long to wait for another tokrec to release the database."`
	Version  versionFlag     `help:"Show the version."`
}

const description = `A token ledger for self-hosted LLM servers.

  tokrec setup    record this machine's llama.cpp, Ollama, vLLM and others
  tokrec demo     see it work, with no server
  tokrec          see what was served, once recording has begun`

// printHelp ends the program's own help with the exit statuses, which a new user needs last.
func printHelp(options kong.HelpOptions, parsed *kong.Context) error {
	err := kong.DefaultHelpPrinter(options, parsed)
	if err == nil && parsed.Selected() == nil {
		_, err = fmt.Fprintln(parsed.Stdout, "Exit status: 0 done, 1 failed, 2 wrong flags or config, 3 a check does not hold.")
	}
	return err
}

func main() {
	a := &app{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr, now: time.Now}
	os.Exit(a.exitStatus(a.run(os.Args[1:])))
}

func (a *app) run(args []string) error {
	isBare := namesNoCommand(args)
	if isBare {
		args = append([]string{"query", overviewName}, args...)
	}
	if args[0] == "help" {
		args = append(args[1:], "--help")
	}
	parser, err := a.newParser(args[0])
	if err != nil {
		return err
	}
	if args[0] == complete.Word {
		return a.complete(parser.Model.Node, args[1:])
	}
	parsed, err := parser.Parse(args)
	if err != nil {
		return parseError(err, args)
	}
	err = parsed.Run(a)
	// A program that asks for a format gets the error.
	if isBare && errors.Is(err, store.ErrNoDatabase) && formatOf(parsed).String() == "table" {
		return a.run([]string{"--help"})
	}
	return err
}

// namesNoCommand reports whether the arguments, if there are any, are only flags for the overview.
func namesNoCommand(args []string) bool {
	isCommand := func(arg string) bool {
		return arg == "-h" || arg == "--help" || slices.ContainsFunc(commands(), func(c command) bool { return c.name == arg })
	}
	return len(args) == 0 || strings.HasPrefix(args[0], "-") && !slices.ContainsFunc(args, isCommand)
}

// parseError adds to kong's error where to find help.
func parseError(err error, args []string) error {
	command := "tokrec"
	failed, ok := errors.AsType[*kong.ParseError](err)
	if ok && failed.Context != nil && failed.Context.Selected() != nil {
		command = failed.Context.Selected().FullPath()
	}
	if slices.ContainsFunc(queryReports(), func(r queryReport) bool { return r.name == args[0] }) {
		return usagef("%s is a report; did you mean `tokrec query %[1]s`?", args[0])
	}
	if slices.ContainsFunc(args, isTimeOfDay) {
		err = fmt.Errorf(`%w; a time with a space in it needs quotes, as in "yesterday 22:00"`, err)
	}
	return usagef("%w (see `%s --help`)", err, command)
}

func isTimeOfDay(arg string) bool {
	_, err := time.Parse("15:04", arg)
	return err == nil
}

// newParser knows only the command that the first argument names, if it names
// one: reading the flags of them all would be a quarter of a tick's time.
func (a *app) newParser(firstArg string) (*kong.Kong, error) {
	known := commands()
	if at := slices.IndexFunc(known, func(c command) bool { return c.name == firstArg }); at >= 0 {
		known = known[at : at+1]
	}
	options := []kong.Option{
		kong.Name("tokrec"), kong.Description(description), kong.Writers(a.stdout, a.stderr), kong.Vars{"reports": reportNames()},
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true, FlagsLast: true, WrapUpperBound: 100}), kong.Help(printHelp),
	}
	for _, c := range known {
		options = append(options, kong.DynamicCommand(c.name, c.help, c.group, c.flags))
	}
	parser, err := kong.New(&a.flags, options...)
	if err != nil {
		return nil, err
	}
	addJSONFlags(parser.Model.Node)
	return parser, nil
}

// statusError is an error with an exit status other than 1.
type statusError struct {
	error
	status int
}

// usagef returns an error for wrong flags or config, with exit status 2.
func usagef(format string, values ...any) error {
	return statusError{fmt.Errorf(format, values...), 2}
}

// checkFailedf returns an error for a check that does not hold, with exit status 3.
func checkFailedf(format string, values ...any) error {
	return statusError{fmt.Errorf(format, values...), 3}
}

// exitStatus prints a command's error, if any, and returns the status to exit with.
func (a *app) exitStatus(err error) int {
	if err == nil {
		return 0
	}
	if errors.Is(err, context.Canceled) {
		err = errors.New("interrupted")
	}
	a.printError(err)
	if coded, ok := errors.AsType[statusError](err); ok {
		return coded.status
	}
	if errors.Is(err, recorder.ErrBadTarget) {
		return 2
	}
	return 1
}
