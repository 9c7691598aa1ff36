package cron

import "strings"

// quotedHash stands for # inside single quotes. BusyBox's cron cuts a line at
// any #, quoted or not, so the shell has to produce the character.
const quotedHash = `'"$(printf '\043')"'`

// quoteForCron quotes arg for cron and then the shell, in a way that every cron
// reads alike. Most end the command at % and turn \% into %, but BusyBox passes
// both on, so \% stands outside quotes, where the shell would do the same. Some
// also turn \\ into \, so a quote is closed after every backslash.
func quoteForCron(arg string) string {
	if isBare(arg) {
		return arg
	}
	return "'" + strings.NewReplacer(`'`, `'\''`, `%`, `'\%'`, `\`, `\''`, `#`, quotedHash).Replace(arg) + "'"
}

// splitCommands returns the words of each command in a crontab line, and the
// comment after them. It expands nothing. The file of a redirection comes out
// as a command of its own.
func splitCommands(line string) (commands [][]string, comment string) {
	var words []string
	var word strings.Builder
	var inWord bool
	var quote byte
	endWord := func() {
		if inWord {
			words = append(words, word.String())
		}
		word.Reset()
		inWord = false
	}
	for i := 0; i < len(line); i++ {
		switch c := line[i]; {
		case quote != 0 && c == quote:
			quote = 0
		case c == '\\' && i+1 < len(line) && escapes(quote, line[i+1]):
			i++
			word.WriteByte(line[i])
			inWord = true
		case quote != 0:
			word.WriteByte(c)
		case c == '\'' || c == '"':
			quote = c
			inWord = true
		case c == '#' && !inWord:
			return append(commands, words), line[i:]
		case strings.IndexByte(" \t\r\n", c) >= 0:
			endWord()
		case strings.IndexByte(";&|<>()", c) >= 0:
			if c == '>' && (word.String() == "1" || word.String() == "2") {
				inWord = false // the 2 of 2>&1
			}
			endWord()
			commands = append(commands, words)
			words = nil
		default:
			word.WriteByte(c)
			inWord = true
		}
	}
	endWord()
	return append(commands, words), ""
}

// escapes reports whether a backslash before c is dropped inside the given quote.
func escapes(quote, c byte) bool {
	return quote == 0 || c == '%' || quote == '"' && strings.IndexByte("\"\\$`", c) >= 0
}
