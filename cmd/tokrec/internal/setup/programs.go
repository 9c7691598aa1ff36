package setup

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/tokrec/tokrec/cmd/tokrec/internal/procs"
)

// program is a kind of server, and how its process is told where to listen.
type program struct {
	// title is for people, and name begins the name of its target.
	title, name string
	// commands are the ways to start it: a program, script or Python module, and perhaps a word after it.
	commands []string
	// port's value is a port, or an address that ends in one.
	port        setting
	defaultPort uint16
	// socket's value is the path of a Unix socket if it ends in socketSuffix.
	socket       setting
	socketSuffix string
	// certificate is set for HTTPS, and prefix comes before every path.
	certificate, prefix setting
	hasLog              bool
}

// setting is a flag, without its dashes, and the variable that stands in for it. Either may be empty.
type setting struct{ flag, variable string }

func programs() []program {
	return []program{
		{
			title: "llama.cpp", name: "llama", commands: []string{"llama-server"}, hasLog: true,
			port: setting{"port", "LLAMA_ARG_PORT"}, defaultPort: 8080,
			socket: setting{"host", "LLAMA_ARG_HOST"}, socketSuffix: ".sock",
			certificate: setting{"ssl-cert-file", "LLAMA_ARG_SSL_CERT_FILE"}, prefix: setting{"api-prefix", "LLAMA_ARG_API_PREFIX"},
		},
		{
			title: "llama-swap", name: "llama-swap", commands: []string{"llama-swap"},
			port: setting{flag: "listen"}, defaultPort: 8080, certificate: setting{flag: "tls-cert-file"},
		},
		{
			title: "Ollama", name: "ollama", commands: []string{"ollama serve", "ollama start"}, hasLog: true,
			port: setting{variable: "OLLAMA_HOST"}, defaultPort: 11434,
		},
		{
			title: "vLLM", name: "vllm", commands: []string{"vllm serve", "vllm.entrypoints.openai.api_server", "vllm.entrypoints.cli.main serve"},
			port: setting{flag: "port"}, defaultPort: 8000, socket: setting{flag: "uds"}, certificate: setting{flag: "ssl-certfile"},
		},
		{
			title: "SGLang", name: "sglang", commands: []string{"sglang serve", "sglang.launch_server"},
			port: setting{flag: "port"}, defaultPort: 30000,
		},
		{
			title: "TGI", name: "tgi", commands: []string{"text-generation-launcher", "text-generation-router"},
			port: setting{"port", "PORT"}, defaultPort: 3000,
		},
		{
			title: "LiteLLM", name: "litellm", commands: []string{"litellm"},
			port: setting{"port", "PORT"}, defaultPort: 4000, certificate: setting{"ssl-certfile-path", "SSL_CERTFILE_PATH"},
		},
	}
}

// programOf returns the server that some arguments start, or nil.
func programOf(args []string) *program {
	if len(args) > 0 && strings.HasPrefix(filepath.Base(args[0]), "python") {
		// What Python runs is its first argument that is no flag.
		args = slices.DeleteFunc(slices.Clone(args[1:]), func(arg string) bool { return strings.HasPrefix(arg, "-") })
	}
	if len(args) == 0 {
		return nil
	}
	command := filepath.Base(args[0])
	for _, p := range programs() {
		if slices.Contains(p.commands, command) || len(args) > 1 && slices.Contains(p.commands, command+" "+args[1]) {
			return &p
		}
	}
	return nil
}

// of returns the value of the last such flag, or else of the variable.
func (s setting) of(process procs.Process) (value string) {
	if s.variable != "" {
		value = process.Getenv(s.variable)
	}
	for i, arg := range process.Args {
		flag, attached, isAttached := strings.Cut(arg, "=")
		name := strings.ReplaceAll(strings.TrimLeft(flag, "-"), "_", "-")
		switch {
		case s.flag == "" || name != s.flag || !strings.HasPrefix(flag, "-"):
		case isAttached:
			value = attached
		case i+1 < len(process.Args):
			value = process.Args[i+1]
		}
	}
	return value
}
