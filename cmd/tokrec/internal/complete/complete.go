// Package complete gives shells their candidates, from the command tree itself.
package complete

import (
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

// Word is the first argument with which a script asks for candidates. The words
// typed so far follow, the last being the one to complete.
const Word = "__complete"

// Script returns a shell's script. With no candidates, each falls back on file names.
func Script(shell string) string {
	switch shell {
	case "zsh":
		return `#compdef tokrec
_tokrec() {
  local -a candidates
  candidates=(${(f)"$(tokrec ` + Word + ` "${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (( $#candidates )); then compadd -a candidates; else _files; fi
}
if [[ $funcstack[1] == _tokrec ]]; then _tokrec "$@"; else compdef _tokrec tokrec; fi
`
	case "fish":
		return `function __tokrec_candidates
    set -l current (commandline -ct)
    set -l candidates (tokrec ` + Word + ` (commandline -opc)[2..] "$current" 2>/dev/null)
    if set -q candidates[1]
        printf '%s\n' $candidates
    else
        __fish_complete_path "$current"
    end
end
complete -c tokrec -f -a '(__tokrec_candidates)'
`
	}
	return `_tokrec() {
  local candidate
  COMPREPLY=()
  while IFS= read -r candidate; do
    COMPREPLY+=("$(printf '%q' "$candidate")")
  done < <(tokrec ` + Word + ` "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F _tokrec tokrec
`
}

// Candidates returns what the last of the words could become.
func Candidates(root *kong.Node, words []string, targetNames func() []string) []string {
	if len(words) == 0 {
		return nil
	}
	node, current := root, words[len(words)-1]
	var awaited *kong.Value
	for _, word := range words[:len(words)-1] {
		switch {
		case word == "=": // bash splits --flag=value in three
		case awaited != nil:
			awaited = nil
		case strings.HasPrefix(word, "-"):
			awaited = valueAfter(node, word)
		default:
			if at := slices.IndexFunc(node.Children, func(child *kong.Node) bool { return child.Name == word }); at >= 0 {
				node = node.Children[at]
			}
		}
	}

	var all []string
	switch {
	case awaited != nil:
		all = valuesOf(awaited, targetNames)
	case strings.HasPrefix(current, "-"):
		for _, flag := range slices.Concat(node.AllFlags(true)...) {
			all = append(all, "--"+flag.Name)
		}
	case len(node.Positional) > 0:
		all = valuesOf(node.Positional[0], targetNames)
	default:
		for _, child := range node.Children {
			all = append(all, child.Name)
		}
	}
	return slices.DeleteFunc(all, func(candidate string) bool { return candidate == "" || !strings.HasPrefix(candidate, current) })
}

// valueAfter returns the flag that a word names, if a value has to follow.
func valueAfter(node *kong.Node, word string) *kong.Value {
	for _, flag := range slices.Concat(node.AllFlags(false)...) {
		if (word == "--"+flag.Name || word == "-"+string(flag.Short)) && !flag.IsBool() {
			return flag.Value
		}
	}
	return nil
}

func valuesOf(value *kong.Value, targetNames func() []string) []string {
	switch value.Name {
	case "target":
		return targetNames()
	case "by":
		return strings.Fields("owner target model hour day week month none")
	case "since":
		return strings.Fields("1h 24h 7d 30d today yesterday all")
	case "month":
		return strings.Fields("this last")
	}
	return value.EnumSlice()
}
