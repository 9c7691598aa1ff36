package vllmtest

import (
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/tokrec/tokrec/internal/atomicfile"
	"github.com/tokrec/tokrec/internal/testutil/program"
)

//go:embed vllm_stub.py
var stub []byte

// Model is the name that the server gives its model.
const Model = "stub"

// Server is a vLLM that ends with its test. A reply always runs to its max_tokens.
type Server struct {
	// URL is http://127.0.0.1:PORT.
	URL string
	*program.Process

	t    testing.TB
	dir  string
	args []string
}

// Behaviour is what the forward pass does. With the zero value it takes no time.
type Behaviour struct {
	// A step takes StepMs, and TokenUs more for each token that it computes.
	StepMs  int  `json:"step_ms"`
	TokenUs int  `json:"token_us"`
	Hang    bool `json:"hang"`
	Die     bool `json:"die"`
}

// Start starts a server with further arguments for `vllm serve`, and waits until it is healthy.
func Start(t testing.TB, args ...string) *Server {
	t.Helper()
	// No other vLLM will do: the stub is written for one version.
	binary := program.Find(t, "vllm-0.10.2", "TOKREC_VLLM")
	port, err := program.FreePort()
	check(t, err)
	// t.TempDir can be too long for the paths of vLLM's sockets.
	dir, err := os.MkdirTemp("", "vllmtest")
	check(t, err)
	s := &Server{URL: fmt.Sprintf("http://127.0.0.1:%d", port), t: t, dir: dir}
	t.Cleanup(func() {
		s.Kill()
		check(t, os.RemoveAll(dir))
	})
	s.args = append([]string{
		binary, "serve", "model", "--host", "127.0.0.1", "--port", fmt.Sprint(port), "--served-model-name", Model,
		"--enable-prompt-tokens-details", "--distributed-executor-backend", "vllm_stub.Executor",
	}, args...)
	check(t, os.WriteFile(filepath.Join(dir, "vllm_stub.py"), stub, 0o600))
	if output, err := s.command(filepath.Join(filepath.Dir(binary), "python"), "vllm_stub.py", "model").CombinedOutput(); err != nil {
		t.Fatalf("the model was not made: %v\n%s", err, output)
	}
	s.Restart()
	return s
}

func (s *Server) command(args ...string) *exec.Cmd {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir = s.dir
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	cmd.Env = []string{
		"HOME=" + s.dir, "TMPDIR=" + s.dir, "PATH=" + filepath.Dir(s.args[0]) + ":" + os.Getenv("PATH"),
		"PYTHONPATH=" + s.dir + ":" + filepath.Join(s.dir, "model"), "STUB_BEHAVIOUR=" + s.behaviourPath(),
		"OMP_NUM_THREADS=1", "VLLM_WORKER_MULTIPROC_METHOD=fork",
		// Without these, vLLM looks its model up, reports its usage, and finds its own address by aiming a socket at a public one.
		"HF_HUB_OFFLINE=1", "VLLM_NO_USAGE_STATS=1", "DO_NOT_TRACK=1", "VLLM_HOST_IP=127.0.0.1", "GLOO_SOCKET_IFNAME=lo",
		// These let a test put the server to sleep, and see it outlive its engine.
		"VLLM_SERVER_DEV_MODE=1", "VLLM_KEEP_ALIVE_ON_ENGINE_DEATH=1",
	}
	return cmd
}

func (s *Server) behaviourPath() string { return filepath.Join(s.dir, "behaviour.json") }

// Set changes the forward pass from its next step on.
func (s *Server) Set(b Behaviour) {
	s.t.Helper()
	check(s.t, atomicfile.Write(s.behaviourPath(), func(w io.Writer) error { return json.NewEncoder(w).Encode(b) }))
}

// Restart kills the server if it runs, starts a new one at the same address, and waits until that is healthy.
func (s *Server) Restart() {
	s.t.Helper()
	s.Kill()
	s.Set(Behaviour{})
	var err error
	s.Process, err = program.Start(s.command(s.args...), filepath.Join(s.dir, "server.log"), s.askHealthy)
	check(s.t, err)
}

func (s *Server) askHealthy() error {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 5 * time.Second}
	response, err := client.Get(s.URL + "/health")
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return errors.New(response.Status)
	}
	return nil
}

// Kill ends all the server's processes as `kill -9` does.
func (s *Server) Kill() {
	if s.Process != nil {
		_ = syscall.Kill(-s.Pid, syscall.SIGKILL) // fails if they have exited
		s.Process.Kill()
		s.Process = nil
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
