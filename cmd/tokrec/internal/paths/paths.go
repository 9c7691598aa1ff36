// Package paths finds and compares the files that the commands are given.
package paths

import (
	"os"
	"path/filepath"
	"strings"
)

// XDGFolder returns the folder that an XDG variable names, or else one inside
// the home folder. It returns "" if there is neither.
func XDGFolder(variable, inHome string) string {
	if folder := os.Getenv(variable); filepath.IsAbs(folder) {
		return folder
	}
	if home, err := os.UserHomeDir(); err == nil {
		return filepath.Join(home, inHome)
	}
	return ""
}

// ExpandHome replaces a leading ~/, which a shell leaves alone in --db=~/x.
func ExpandHome(path string) string {
	rest, ok := strings.CutPrefix(path, "~/")
	if !ok {
		return path
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return path
	}
	return filepath.Join(home, rest)
}

// Absolute returns path unchanged if the working folder is unknown.
func Absolute(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		return absolute
	}
	return path
}

// Same reports whether two paths lead to one existing file.
func Same(a, b string) bool {
	aInfo, aErr := os.Stat(a)
	bInfo, bErr := os.Stat(b)
	return aErr == nil && bErr == nil && os.SameFile(aInfo, bInfo)
}
