package setup

import (
	"strings"
	"testing"

	"github.com/tokrec/tokrec/cmd/tokrec/internal/procs"
)

func TestWhichCommandsAreServers(t *testing.T) {
	for command, want := range map[string]string{
		"/opt/bin/llama-server -m a.gguf":                                "llama-8080",
		"llama-server --port 1 --port 9000":                              "llama-9000",
		"llama-server --host /run/big.sock":                              "llama-big",
		"llama-swap -config c.yaml -listen 127.0.0.1:9292":               "llama-swap-9292",
		"/usr/local/bin/ollama serve":                                    "ollama-11434",
		"/venv/bin/python3.12 /venv/bin/vllm serve model --port=8100":    "vllm-8100",
		"python -u -m vllm.entrypoints.openai.api_server --model port 1": "vllm-8000",
		"python3 -m sglang.launch_server --port 30001":                   "sglang-30001",
		"text-generation-launcher --model-id m":                          "tgi-3000",
		"python /venv/bin/litellm --config c.yaml --port 99999":          "litellm-4000",
		"":                            "",
		"python":                      "",
		"ollama run llama3":           "",
		"vllm bench serve":            "",
		"tail -f llama-server":        "",
		"sh -c llama-server":          "",
		"docker run image vllm serve": "",
	} {
		var got string
		for _, server := range Find([]procs.Process{{ID: 7, Args: strings.Fields(command)}}) {
			got = server.Name
		}
		if got != want {
			t.Errorf("%q is taken for %q, want %q", command, got, want)
		}
	}
}

func FuzzFindTakesAnyArguments(f *testing.F) {
	f.Add("llama-server --port")
	f.Add("python -m vllm serve --uds= --port=:")
	f.Fuzz(func(t *testing.T, command string) {
		for _, server := range Find([]procs.Process{{ID: 7, Args: strings.Split(command, " ")}}) {
			if server.Obstacle == "" {
				t.Errorf("%q would be contacted, though it is not seen to listen", command)
			}
		}
	})
}
