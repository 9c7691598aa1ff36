package complete

// Word is the first argument with which a script asks for candidates. The words
// typed so far follow, unquoted, the last being the one to complete.
const Word = "__complete"

// Script returns a shell's script. With no candidates, each falls back on file names.
func Script(shell string) string {
	switch shell {
	case "zsh":
		return zshScript
	case "fish":
		return fishScript
	}
	return bashScript
}

const bashScript = `_tokrec() {
  # COMP_WORDS is split at : and = too. The x keeps a last word that is empty.
  local words candidate
  read -a words <<<"${COMP_LINE:0:COMP_POINT}x"
  local last=$((${#words[@]} - 1))
  words[last]=${words[last]%x}
  # Bash replaces only what follows the last : or =.
  local kept=${words[last]%"${words[last]##*[:=]}"}
  COMPREPLY=()
  while IFS= read -r candidate; do
    printf -v candidate %q "${candidate#"$kept"}"
    COMPREPLY+=("${candidate//\\,/,}")
  done < <(tokrec ` + Word + ` "${words[@]:1}" 2>/dev/null)
}
complete -o default -F _tokrec tokrec
`

const zshScript = `#compdef tokrec
_tokrec() {
  local -a candidates
  candidates=(${(f)"$(tokrec ` + Word + ` "${(@Q)words[2,CURRENT]}" 2>/dev/null)"})
  if (( $#candidates )); then
    compadd -a candidates
  else
    compset -P 1 '--*='
    _files
  fi
}
if [[ $funcstack[1] == _tokrec ]]; then _tokrec "$@"; else compdef _tokrec tokrec; fi
`

const fishScript = `function __tokrec_candidates
    set -l current (commandline -ct | string unescape)
    set -l candidates (tokrec ` + Word + ` (commandline -opc)[2..-1] "$current" 2>/dev/null)
    if set -q candidates[1]
        printf '%s\n' $candidates
    else
        set -l flag (string match -r -- '^--[^=]*=' "$current")
        for path in (__fish_complete_path (string replace -r -- '^--[^=]*=' '' "$current"))
            printf '%s%s\n' "$flag" $path
        end
    end
end
complete -c tokrec -f -a '(__tokrec_candidates)'
`
