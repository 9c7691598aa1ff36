package main

import (
	"cmp"
	"fmt"
	"runtime/debug"
	"strings"

	"github.com/alecthomas/kong"
)

// version is set by the linker in a packaged release.
var version string

type versionFlag bool

func (versionFlag) BeforeReset(k *kong.Kong) error { //nolint:unparam // kong calls only hooks that return an error
	var module string
	if info, ok := debug.ReadBuildInfo(); ok {
		module = strings.Trim(info.Main.Version, "v()")
	}
	fmt.Fprintln(k.Stdout, "tokrec", cmp.Or(version, module, "devel"))
	k.Exit(0)
	return nil
}
