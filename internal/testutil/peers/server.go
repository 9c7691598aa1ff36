package peers

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/tokrec/tokrec/internal/plain"
)

const (
	startTimeout = time.Minute
	stopGrace    = 30 * time.Second
)

// Server is a running peer. Stop it when done.
type Server struct {
	URL string

	signal func()
	exited chan struct{}
}

// Start runs the peer on the data in dir and waits until it answers queries.
// It keeps all history, and caches no result.
func (p Peer) Start(ctx context.Context, dir string) (*Server, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	address, err := freeAddress()
	if err != nil {
		return nil, err
	}
	readyPath := "/api/v1/query?query=1"
	args := []string{
		"-httpListenAddr=" + address, "-storageDataPath=" + storage(dir), "-retentionPeriod=50y", "-search.disableCache",
	}
	if p == Prometheus {
		// Without a config of its own it would read the system's, and scrape.
		config := filepath.Join(dir, "prometheus.yml")
		if err := os.WriteFile(config, []byte("scrape_configs: []\n"), 0o600); err != nil {
			return nil, err
		}
		readyPath = "/-/ready"
		args = []string{
			"--web.listen-address=" + address, "--storage.tsdb.path=" + storage(dir), "--storage.tsdb.retention.time=50y",
			"--config.file=" + config,
		}
	}
	log, err := os.Create(filepath.Join(dir, "log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()

	ctx, cancel := context.WithCancel(ctx)
	s := &Server{URL: "http://" + address, signal: cancel, exited: make(chan struct{})}
	cmd := exec.CommandContext(ctx, string(p), args...)
	cmd.Dir = dir
	cmd.Stdout = log
	cmd.Stderr = log
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = stopGrace
	if err := cmd.Start(); err != nil {
		cancel()
		return nil, err
	}
	go func() {
		_ = cmd.Wait() // the log says more than the status
		close(s.exited)
	}()
	if err := s.waitFor(ctx, readyPath); err != nil {
		s.Stop()
		text, _ := os.ReadFile(log.Name())
		return nil, fmt.Errorf("%s did not start: %w\n%s", p, err, text)
	}
	return s, nil
}

func freeAddress() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	defer listener.Close()
	return listener.Addr().String(), nil
}

func (s *Server) waitFor(ctx context.Context, path string) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		select {
		case <-s.exited:
			return errors.New("it exited")
		case <-time.After(20 * time.Millisecond):
		}
		if _, err := fetch(ctx, http.MethodGet, s.URL+path, nil); err == nil || ctx.Err() != nil {
			return err
		}
	}
}

// Stop ends the server and waits until it has saved its data and is gone.
func (s *Server) Stop() {
	s.signal()
	<-s.exited
}

func fetch(ctx context.Context, method, url string, body io.Reader) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, body)
	if err != nil {
		return nil, err
	}
	request.Close = true // an idle connection would hold up a stop
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s answered %s: %s", url, response.Status, plain.Excerpt(string(answer)))
	}
	return answer, err
}
