package sim

import (
	"fmt"
	"net"
	"net/http"
	"sync"
)

// Listener is a Server on a real loopback port. Use its Stop, Start and Restart,
// not the Server's: they close and open the port. Stop it when done.
type Listener struct {
	*Server
	URL string

	address   string
	mu        sync.Mutex
	closePort func()
}

// Listen serves server on a free port of 127.0.0.1.
func Listen(server *Server) (*Listener, error) {
	l := &Listener{Server: server, address: "127.0.0.1:0"}
	if err := l.open(); err != nil {
		return nil, err
	}
	l.URL = "http://" + l.address
	return l, nil
}

func (l *Listener) open() error {
	port, err := net.Listen("tcp", l.address)
	if err != nil {
		return fmt.Errorf("starting the simulated server: %w", err)
	}
	l.address = port.Addr().String()
	web := &http.Server{Handler: l.Server}
	done := make(chan struct{})
	// With no idle connections, a client meets a stopped server as a refusal,
	// never as a reset.
	web.SetKeepAlivesEnabled(false)
	go func() {
		defer close(done)
		_ = web.Serve(port) // ends with ErrServerClosed, and closes the port
	}()
	l.closePort = func() {
		_ = web.Close()
		<-done
	}
	return nil
}

// Stop ends the process and closes the port.
func (l *Listener) Stop() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.Server.Stop()
	if l.closePort != nil {
		l.closePort()
		l.closePort = nil
	}
}

// Start begins a new process on the same port. It fails if another program took
// the port while the server was stopped.
func (l *Listener) Start() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.Server.Start()
	if l.closePort != nil {
		return nil
	}
	return l.open()
}

// Restart begins a new process. A port that is open stays open.
func (l *Listener) Restart() error { return l.Start() }
