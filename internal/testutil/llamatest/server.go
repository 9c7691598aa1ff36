// Package llamatest runs a real llama-server with a tiny model for a test.
//
// The program is the one that TOKREC_LLAMA_SERVER names, else llama-server on
// PATH. Without one the test is skipped, or fails if CI is "true".
package llamatest

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tokrec/tokrec/internal/testutil/program"
	"github.com/tokrec/tokrec/internal/testutil/tinygguf"
)

// Options choose the server. The zero value serves the tiny model, named
// "tiny.gguf" on recent builds, with metrics, on a free loopback port.
type Options struct {
	Slow         bool     // 16 layers of width 128: a long prefill takes seconds
	RouterModels []string // run a router over models of these names; builds without one skip the test
	NoMetrics    bool     // leave out --metrics
	Socket       bool     // listen on a Unix socket
	Args         []string // further arguments
}

// Server is a llama-server that ends with its test.
type Server struct {
	Address string       // as tokrec takes it: http://127.0.0.1:PORT or unix:///PATH
	URL     string       // the base of requests through HTTP, with any --api-prefix
	HTTP    *http.Client // reaches the server, also over a socket
	Log     string       // the file to which the output of each of its processes is appended
	*program.Process

	t    testing.TB
	dir  string
	args []string
}

// Binary returns the path of llama-server, or skips or fails the test.
func Binary(t testing.TB) string {
	t.Helper()
	return program.Find(t, "llama-server", "TOKREC_LLAMA_SERVER")
}

// RequireFlag skips the test if this build of llama-server lacks the flag.
func RequireFlag(t testing.TB, flag string) {
	t.Helper()
	cmd := exec.Command(Binary(t), "--help")
	cmd.Env = environment(t.TempDir())
	help, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("llama-server --help: %v\n%s", err, help)
	}
	if !bytes.Contains(help, []byte(flag)) {
		t.Skipf("this build of llama-server has no %s", flag)
	}
}

// WriteModel writes the tiny or the slow model to path.
func WriteModel(t testing.TB, path string, slow bool) {
	t.Helper()
	var size tinygguf.Options
	if slow {
		size = tinygguf.Options{Layers: 16, Width: 128}
	}
	check(t, os.WriteFile(path, tinygguf.Build(size), 0o600))
}

// FreePort returns a loopback port that nothing listens on.
func FreePort(t testing.TB) int {
	t.Helper()
	port, err := program.FreePort()
	check(t, err)
	return port
}

// Start starts a server and waits until it is healthy.
func Start(t testing.TB, o Options) *Server {
	t.Helper()
	binary := Binary(t)
	// t.TempDir can be too long for a socket's path.
	dir, err := os.MkdirTemp("", "llamatest")
	check(t, err)
	s := &Server{Log: filepath.Join(dir, "server.log"), t: t, dir: dir, args: []string{binary, "-t", "1", "--offline"}}
	t.Cleanup(func() { check(t, os.RemoveAll(dir)) })
	if !o.NoMetrics {
		s.args = append(s.args, "--metrics")
	}
	s.addModels(o)
	s.chooseAddress(o.Socket)
	s.args = append(s.args, o.Args...)
	s.URL += s.flagValue("--api-prefix")
	s.start()
	return s
}

func (s *Server) addModels(o Options) {
	if len(o.RouterModels) == 0 {
		path := filepath.Join(s.dir, "tiny.gguf")
		WriteModel(s.t, path, o.Slow)
		s.args = append(s.args, "-m", path)
		return
	}
	RequireFlag(s.t, "--models-dir")
	models := filepath.Join(s.dir, "models")
	check(s.t, os.Mkdir(models, 0o700))
	for _, name := range o.RouterModels {
		WriteModel(s.t, filepath.Join(models, name+".gguf"), o.Slow)
	}
	s.args = append(s.args, "--models-dir", models)
}

func (s *Server) chooseAddress(socket bool) {
	// A kept connection would outlive a restart and hold up a stop.
	transport := &http.Transport{DisableKeepAlives: true}
	s.HTTP = &http.Client{Transport: transport}
	if !socket {
		port := fmt.Sprint(FreePort(s.t))
		s.args = append(s.args, "--host", "127.0.0.1", "--port", port)
		s.Address = "http://127.0.0.1:" + port
		s.URL = s.Address
		return
	}
	transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", s.socketPath())
	}
	s.args = append(s.args, "--host", s.socketPath())
	s.Address = "unix://" + s.socketPath()
	s.URL = "http://localhost"
}

func (s *Server) socketPath() string { return filepath.Join(s.dir, "llama.sock") }

func (s *Server) flagValue(flag string) string {
	if i := slices.Index(s.args, flag); i >= 0 && i+1 < len(s.args) {
		return s.args[i+1]
	}
	return ""
}

// Restart stops the server if it runs, starts a new process at the same
// address and waits until that is healthy.
func (s *Server) Restart() {
	s.t.Helper()
	s.Stop()
	s.start()
}

func (s *Server) start() {
	s.t.Helper()
	check(s.t, os.RemoveAll(s.socketPath())) // llama-server leaves it behind
	cmd := exec.Command(s.args[0], s.args[1:]...)
	cmd.Env = environment(s.dir)
	process, err := program.Start(cmd, s.Log, func() error {
		_, err := s.fetch(http.MethodGet, "/health", nil)
		return err
	})
	check(s.t, err)
	s.Process = process
	s.t.Cleanup(process.Stop)
}

// environment keeps the server away from the user's settings and model cache.
func environment(home string) []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "LLAMA_") || strings.HasPrefix(entry, "HF_") || strings.HasPrefix(entry, "XDG_")
	})
	return append(env, "HOME="+home, "LLAMA_CACHE="+filepath.Join(home, "cache"))
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
