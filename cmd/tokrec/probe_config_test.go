package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tokrec/tokrec/internal/sim"
)

const llamaLogStart = "0.00.015.149 I srv          main: loading model\n"

// sandboxWithSettings configures one simulated server, brain, with further lines of TOML.
func sandboxWithSettings(t *testing.T, config sim.Config, settings string) (*sandbox, *sim.Listener) {
	server, err := sim.Listen(sim.New(config))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Stop)
	s := newSandbox(t)
	s.env = append(s.env, "TOKREC_CONFIG="+s.write("config.toml", fmt.Sprintf("[[target]]\nname = 'brain'\nurl = %q\n%s\n", server.URL, settings)))
	return s, server
}

func TestAnUnusableLogIsWarnedOfOnceAndTheCountersAreUsed(t *testing.T) {
	for name, c := range map[string]struct{ log, warning string }{
		"missing":          {"", "no such file"},
		"unrecognised":     {strings.Repeat("GET /index.html 200\n", 100), "is not this kind of server's"},
		"another server's": {llamaLogStart, "tokens are served but .* shows no request"},
	} {
		t.Run(name, func(t *testing.T) {
			s, server := sandboxWithSettings(t, sim.Config{Engine: sim.LlamaCpp}, "log = 'llama.log'")
			if c.log != "" {
				s.write("llama.log", c.log)
			}
			var warnings string
			for tick := range 5 {
				if tick%2 == 1 { // an idle tick between them must not make the warning new
					server.Serve(sim.Request{Prompt: 10, Generation: 2})
				}
				warnings += s.try("record", "--quiet").stderr
			}
			wantMatches(t, warnings, `\Atokrec: warning: brain: .*`+c.warning+`.*\n\z`)
			wantMatches(t, s.run("query", "usage", "--format=json"),
				`"total": .*"generation_tokens": 4,`, `"kind": "log_not_understood"`)
		})
	}
}

func TestLogOfAnotherEngineIsWarnedOf(t *testing.T) {
	s, _ := sandboxWithSettings(t, sim.Config{}, "log = 'vllm.log'")
	wantMatches(t, s.try("record").stderr, "its log is not read")
}

func TestProbeSettingProbesEachTick(t *testing.T) {
	s, _ := sandboxWithSettings(t, sim.Config{}, "probe = true")
	wantMatches(t, s.run("record"), "probe TTFT")
}

func TestProbeTellsOnceOfAKeyItCannotRead(t *testing.T) {
	s, _ := sandboxWithSettings(t, sim.Config{APIKey: "secret"}, "api_key_file = 'missing'")
	wantMatches(t, s.try("probe", "--runs=2").stderr, `\Atokrec: warning: brain: cannot read api_key_file: .*\ntokrec: 2 of 2 runs failed`)
}
