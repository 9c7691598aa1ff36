package table

import (
	"strings"
	"unicode/utf8"

	"github.com/rivo/uniseg"
)

// Width returns the terminal columns that a text takes.
func Width(text string) int {
	if utf8.RuneCountInString(text) == len(text) {
		return len(text)
	}
	return uniseg.StringWidth(text)
}

// Shorten cuts a text's middle out to fit a width, since model names differ at both ends.
func Shorten(text string, width int, style Style) string {
	if Width(text) <= width {
		return text
	}
	ellipsis := style.Choose("…", "..")
	room := width - Width(ellipsis)
	head := prefix(text, (room+1)/2)
	tail := text
	for Width(tail) > room-Width(head) && tail != "" {
		_, tail, _, _ = uniseg.FirstGraphemeClusterInString(tail, -1)
	}
	return head + ellipsis + tail
}

// prefix returns the whole characters of a text that fit a width.
func prefix(text string, width int) string {
	rest := text
	for rest != "" {
		_, after, used, _ := uniseg.FirstGraphemeClusterInString(rest, -1)
		width -= used
		if width < 0 {
			break
		}
		rest = after
	}
	return text[:len(text)-len(rest)]
}

// Wrap breaks a text into lines of a width, between words where it can.
func Wrap(text string, width int) (lines []string) {
	for Width(text) > width {
		line := prefix(text, max(width, 2))
		if space := strings.LastIndexByte(text[:min(len(line)+1, len(text))], ' '); space > 0 {
			line = text[:space]
		}
		if line == "" {
			break
		}
		lines = append(lines, line)
		text = strings.TrimLeft(text[len(line):], " ")
	}
	return append(lines, text)
}

// Paragraph breaks a message into lines, and indents those after the first. A command in
// backticks is never broken, even if it is wider than a line, so that it can be copied.
func Paragraph(text string, width int) (lines []string) {
	var words []string
	inCommand := false
	for word := range strings.SplitSeq(text, " ") {
		if inCommand {
			words[len(words)-1] += " " + word
		} else {
			words = append(words, word)
		}
		inCommand = inCommand != (strings.Count(word, "`")%2 == 1)
	}
	line := words[0]
	for _, word := range words[1:] {
		if Width(line)+1+Width(word) > width {
			lines = append(lines, line)
			line = " "
		}
		line += " " + word
	}
	return append(lines, line)
}
