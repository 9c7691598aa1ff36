// Command cmd writes a tiny model for trying tokrec against a real llama-server:
//
//	go run ./internal/testutil/tinygguf/cmd tiny.gguf
//	go run ./internal/testutil/tinygguf/cmd slow.gguf -layers 16 -width 128
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"

	"github.com/tokrec/tokrec/internal/testutil/tinygguf"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "tinygguf:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	var o tinygguf.Options
	flags := flag.NewFlagSet("tinygguf OUT.gguf", flag.ExitOnError)
	flags.IntVar(&o.Layers, "layers", 1, "more is slower")
	flags.IntVar(&o.Width, "width", 64, fmt.Sprint("a multiple of ", tinygguf.HeadWidth))
	flags.IntVar(&o.Context, "context", 8192, "in tokens")

	// Flags may stand on either side of the file's name. Parse exits on error.
	_ = flags.Parse(args)
	path := flags.Arg(0)
	if path != "" {
		_ = flags.Parse(flags.Args()[1:])
	}
	if path == "" || flags.NArg() > 0 {
		return errors.New("name one file to write, as in: tiny.gguf -layers 16 -width 128")
	}
	if min(o.Layers, o.Width, o.Context) < 1 || o.Width%tinygguf.HeadWidth != 0 {
		return fmt.Errorf("sizes must be positive, and -width a multiple of %d", tinygguf.HeadWidth)
	}
	return os.WriteFile(path, tinygguf.Build(o), 0o644)
}
