package main

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/term"

	"github.com/tokrec/tokrec/internal/table"
	"github.com/tokrec/tokrec/query"
)

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// style says what standard output can show.
func (a *app) style() table.Style {
	locale := strings.ToUpper(cmp.Or(os.Getenv("LC_ALL"), os.Getenv("LC_CTYPE"), os.Getenv("LANG")))
	style := table.Style{Unicode: strings.Contains(locale, "UTF-8") || strings.Contains(locale, "UTF8")}
	if isTerminal(a.stdout) {
		style.Width, _, _ = term.GetSize(int(a.stdout.Fd()))
		style.Colour = os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
	}
	const narrowest = 40
	if columns, err := strconv.Atoi(os.Getenv("COLUMNS")); err == nil && columns > 0 {
		style.Width = columns
	}
	if style.Width != 0 {
		style.Width = max(style.Width, narrowest)
	}
	return style
}

func (a *app) queryStyle() query.Style {
	style := a.style()
	return query.Style{Width: style.Width, Unicode: style.Unicode, Colour: style.Colour, Terminal: isTerminal(a.stdout)}
}

// progress rewrites one line of a terminal, and clears it for an empty text.
func (a *app) progress(text string) {
	if isTerminal(a.stderr) {
		fmt.Fprintf(a.stderr, "\r%-50s\r", text)
	}
}
