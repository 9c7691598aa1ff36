package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tokrec/tokrec/internal/sim"
)

const readme = "../../README.md"

func readPage(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

func manualPages(t *testing.T) []string {
	pages, err := filepath.Glob("../../docs/*.md")
	if err != nil || len(pages) == 0 {
		t.Fatalf("no pages: %v", err)
	}
	forDevelopers, _ := filepath.Glob("../../docs/dev/*.md") // the pattern is valid
	return append(append(pages, forDevelopers...), readme, "../../CHANGELOG.md")
}

// commandsIn returns the arguments of each tokrec command in a page's sh and console blocks.
func commandsIn(page string) (commands [][]string) {
	blocks := regexp.MustCompile("(?s)```(sh|console)\n(.*?)```")
	words := regexp.MustCompile(`"[^"]*"|'[^']*'|\S+`)
	for _, block := range blocks.FindAllStringSubmatch(strings.ReplaceAll(page, "\\\n", ""), -1) {
		prompt := map[string]string{"sh": "", "console": `\$ `}[block[1]]
		for _, line := range regexp.MustCompile(`(?m)^`+prompt+`(?:go run \./cmd/)?tokrec (.*)`).FindAllStringSubmatch(block[2], -1) {
			var args []string
			for _, word := range words.FindAllString(line[1], -1) {
				if strings.ContainsAny(word[:1], "#|<>&") || strings.HasPrefix(word, "2>") {
					break
				}
				args = append(args, strings.Trim(word, `"'`))
			}
			if len(args) > 0 {
				commands = append(commands, args)
			}
		}
	}
	return commands
}

func TestTheReadmesCommandsWorkInOrder(t *testing.T) {
	t.Parallel()
	s := newRig(t)
	server := s.server
	for _, args := range commandsIn(readPage(t, readme)) {
		if args[0] == "setup" {
			// A test sees none of the machine's processes, and its binary lies in a temporary folder.
			args = append(args, server.URL, "--yes", "--force")
		}
		s.run(args...)
		server.Serve(sim.Request{Prompt: 1_000_000, Generation: 1000})
	}
	for file, want := range map[string]string{"crontab": " record ", "week.html": "<svg", "bill.csv": ",USD\n"} {
		if got := readPage(t, filepath.Join(s.dir, file)); !strings.Contains(got, want) {
			t.Errorf("%s lacks %q:\n%.500s", file, want, got)
		}
	}
}

func TestTheManualsCommandsParse(t *testing.T) {
	for _, path := range manualPages(t) {
		for _, args := range commandsIn(readPage(t, path)) {
			parser, err := new(app).newParser(args[0])
			if err == nil {
				_, err = parser.Parse(args)
			}
			if err != nil {
				t.Errorf("%s: tokrec %q: %v", path, args, err)
			}
		}
	}
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	links := regexp.MustCompile(`\]\(([^):#]*)#?([^):]*)\)`)
	notInAnchor := regexp.MustCompile(`[^a-z0-9_ \n#-]`)
	for _, path := range manualPages(t) {
		for _, link := range links.FindAllStringSubmatch(readPage(t, path), -1) {
			target := path
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(path), link[1])
			}
			headings := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(readPage(t, target)), ""), " ", "-")
			if link[2] != "" && !strings.Contains(headings, "#-"+link[2]+"\n") {
				t.Errorf("%s: %s has no heading %s", path, target, link[2])
			}
		}
	}
}
