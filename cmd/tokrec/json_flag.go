package main

import (
	"errors"
	"reflect"
	"slices"

	"github.com/alecthomas/kong"
)

// jsonFlag is --json, which is short for --format json.
type jsonFlag bool

// addJSONFlags gives --json to each command, at or below a node, whose --format can be json.
func addJSONFlags(node *kong.Node) {
	for _, child := range node.Children {
		addJSONFlags(child)
	}
	at := slices.IndexFunc(node.Flags, isFormatFlag)
	if at < 0 || !node.Flags[at].EnumMap()["json"] {
		return
	}
	target := reflect.ValueOf(new(jsonFlag)).Elem()
	flag := &kong.Flag{Group: node.Flags[at].Group}
	flag.Value = &kong.Value{
		Flag: flag, Name: "json", Help: "The same as --format json.", Tag: &kong.Tag{},
		Target: target, Mapper: kong.NewRegistry().RegisterDefaults().ForValue(target),
	}
	node.Flags = slices.Insert(node.Flags, at+1, flag)
}

func isFormatFlag(flag *kong.Flag) bool { return flag != nil && flag.Name == "format" }

// formatOf returns the value of --format, of a command that has that flag.
func formatOf(parsed *kong.Context) reflect.Value {
	flags := parsed.Flags()
	return flags[slices.IndexFunc(flags, isFormatFlag)].Target
}

// AfterApply is called by kong if the flag is given.
func (isSet jsonFlag) AfterApply(parsed *kong.Context) error {
	if !isSet {
		return nil
	}
	format := formatOf(parsed)
	isFormatGiven := slices.ContainsFunc(parsed.Path, func(given *kong.Path) bool { return isFormatFlag(given.Flag) })
	if isFormatGiven && format.String() != "json" {
		return errors.New("--json and --format ask for different formats; leave one out")
	}
	format.SetString("json")
	return nil
}
