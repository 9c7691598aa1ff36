package peers

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/testutil/program"
)

// Server is a running peer. Stop it when done.
type Server struct {
	URL string
	*program.Process
}

// Start runs the peer on the data in dir and waits until it answers queries.
// It keeps all history, and caches no result.
func (p Peer) Start(ctx context.Context, dir string) (*Server, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	port, err := program.FreePort()
	if err != nil {
		return nil, err
	}
	address := fmt.Sprintf("127.0.0.1:%d", port)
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
	s := &Server{URL: "http://" + address}
	cmd := exec.CommandContext(ctx, string(p), args...)
	cmd.Dir = dir
	s.Process, err = program.Start(cmd, filepath.Join(dir, "log"), func() error {
		_, err := fetch(ctx, http.MethodGet, s.URL+readyPath, nil)
		return err
	})
	if err != nil {
		return nil, err
	}
	return s, nil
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
