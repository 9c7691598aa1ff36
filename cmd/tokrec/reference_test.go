package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
	"github.com/google/go-cmp/cmp"
)

const referencePath = "../../docs/reference.md"

const referenceHead = "# Command reference\n\n" +
	"<!-- Made from the commands' help by: go test ./cmd/tokrec -run Reference -update -->\n\n" +
	"`tokrec COMMAND --help` shows the same, with examples. Every command takes these flags:\n\n"

// reference is the manual's page of commands and flags, while it is written.
type reference struct {
	strings.Builder
	// firstCommands has, for each flag's table row, the command under which it is written out.
	firstCommands map[string]string
}

func (r *reference) writeCommand(node *kong.Node) {
	if node.Leaf() {
		usage := "tokrec " + node.Path()
		for _, argument := range node.Positional {
			usage += " " + argument.Summary()
		}
		fmt.Fprintf(r, "\n## %s\n\n`%s`\n\n%s\n\n", node.Path(), usage, node.Help)
		r.writeFlags(node)
	}
	for _, child := range node.Children {
		if !child.Hidden {
			r.writeCommand(child)
		}
	}
}

// writeFlags only names the flags that an earlier command has too.
func (r *reference) writeFlags(node *kong.Node) {
	row := func(name, help string) string {
		return strings.ReplaceAll(fmt.Sprintf("`%s`\t%s", name, help), "|", `\|`)
	}
	var rows, earlierCommands []string
	for _, argument := range node.Positional {
		rows = append(rows, row(argument.Summary(), argument.Help))
	}
	repeated := map[string][]string{}
	for _, flag := range node.Flags {
		if flag.Hidden || flag.Name == "help" {
			continue
		}
		text := row(flag.String(), flag.Help)
		first, isRepeated := r.firstCommands[text]
		if !isRepeated {
			r.firstCommands[text] = node.Path()
			rows = append(rows, text)
			continue
		}
		if !slices.Contains(earlierCommands, first) {
			earlierCommands = append(earlierCommands, first)
		}
		repeated[first] = append(repeated[first], "`--"+flag.Name+"`")
	}
	for _, command := range earlierCommands {
		rows = append(rows, fmt.Sprintf("%s\tAs in [%s](#%s).", strings.Join(repeated[command], ", "), command, strings.ReplaceAll(command, " ", "-")))
	}
	if len(rows) > 0 {
		r.WriteString("| | |\n|---|---|\n")
	}
	for _, text := range rows {
		fmt.Fprintf(r, "| %s |\n", strings.Replace(text, "\t", " | ", 1))
	}
}

func TestTheReferenceIsCurrent(t *testing.T) {
	parser, err := new(app).newParser("")
	if err != nil {
		t.Fatal(err)
	}
	r := reference{firstCommands: map[string]string{}}
	r.WriteString(referenceHead)
	r.writeFlags(parser.Model.Node)
	r.writeCommand(parser.Model.Node)
	want := strings.TrimRight(strings.ReplaceAll(r.String(), "\n\n\n", "\n\n"), "\n") + "\n"
	if *update {
		if err := os.WriteFile(referencePath, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if diff := cmp.Diff(want, readPage(t, referencePath)); diff != "" {
		t.Errorf("docs/reference.md is out of date; run `go test ./cmd/tokrec -run Reference -update`:\n%s", diff)
	}
}
