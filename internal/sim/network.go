package sim

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"iter"
	"net"
	"net/http"
	"os"
	"sync"
	"syscall"
)

// Network is an http.RoundTripper that reaches servers by "host:port" with no
// sockets. Any other address, and a stopped server, refuses the connection.
//
// A server runs only while its client waits in RoundTrip or Read, and only as
// far as its next flush. So with Sleep set to Clock.Advance, a client that times
// a stream by that clock sees exactly the simulated delays.
type Network map[string]*Server

// RoundTrip implements http.RoundTripper.
func (n Network) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Body == nil {
		r = r.WithContext(r.Context())
		r.Body = http.NoBody
	}
	defer r.Body.Close() // servers have read it by their first flush
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	server := n[r.URL.Host]
	if server == nil || server.Stopped() {
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: os.NewSyscallError("connect", syscall.ECONNREFUSED)}
	}
	w := &pipe{header: http.Header{}}
	body := &lazyBody{ctx: r.Context(), pipe: w}
	body.resume, body.stop = iter.Pull(func(yield func(struct{}) bool) { w.run(server, r, yield) })
	if _, flushed := body.resume(); !flushed && w.aborted {
		return nil, io.ErrUnexpectedEOF
	}
	status := cmp.Or(w.status, http.StatusOK)
	return &http.Response{
		Status: fmt.Sprintf("%d %s", status, http.StatusText(status)), StatusCode: status,
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: w.header, Body: body, ContentLength: -1, Request: r,
	}, nil
}

// pipe is the server's end of a response. A flush hands control to the client.
type pipe struct {
	header          http.Header
	status          int
	unread          bytes.Buffer
	yield           func(struct{}) bool
	closed, aborted bool
}

func (p *pipe) run(server *Server, r *http.Request, yield func(struct{}) bool) {
	defer func() {
		if cause := recover(); cause != nil {
			if cause != http.ErrAbortHandler { //nolint:errorlint // a panic's value is never wrapped
				panic(cause)
			}
			p.aborted = true
		}
	}()
	p.yield = yield
	server.ServeHTTP(p, r)
}

func (p *pipe) Header() http.Header            { return p.header }
func (p *pipe) WriteHeader(status int)         { p.status = status }
func (p *pipe) Write(data []byte) (int, error) { return p.unread.Write(data) }

// FlushError is what http.ResponseController calls to flush.
func (p *pipe) FlushError() error {
	p.closed = p.closed || !p.yield(struct{}{})
	if p.closed {
		return io.ErrClosedPipe
	}
	return nil
}

// lazyBody is the client's end of a response.
type lazyBody struct {
	mu     sync.Mutex
	ctx    context.Context
	pipe   *pipe
	resume func() (struct{}, bool)
	stop   func()
}

func (b *lazyBody) Read(into []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.pipe.closed {
		return 0, http.ErrBodyReadAfterClose
	}
	for more := true; more && b.pipe.unread.Len() == 0 && b.ctx.Err() == nil; {
		_, more = b.resume()
	}
	if err := b.ctx.Err(); err != nil {
		return 0, err
	}
	if b.pipe.aborted && b.pipe.unread.Len() == 0 {
		return 0, io.ErrUnexpectedEOF
	}
	return b.pipe.unread.Read(into)
}

func (b *lazyBody) Close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.stop()
	return nil
}
