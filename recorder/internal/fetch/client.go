// Package fetch asks a server for its counters, without waking or loading anything.
package fetch

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"sync"

	"github.com/tokrec/tokrec/internal/endpoint"
	"github.com/tokrec/tokrec/internal/textfile"
)

// Client talks to one server.
type Client struct {
	Address endpoint.Address
	// HTTP adds the key, uses no proxy and follows no redirect to another server.
	HTTP *http.Client
	// UserLabel is as for [gateway.ReadLiteLLM].
	UserLabel string
	key       string
}

// NewClient returns a client for an address. key and caFile may be empty, and
// transport nil for the real network.
func NewClient(address endpoint.Address, key, caFile string, transport http.RoundTripper) (*Client, error) {
	if transport == nil {
		config := &tls.Config{ServerName: address.Hostname()}
		if caFile != "" {
			roots, err := readRoots(caFile)
			if err != nil {
				return nil, err
			}
			config.RootCAs = roots
		}
		transport = &http.Transport{MaxResponseHeaderBytes: 1 << 20, DialContext: dialer(address), TLSClientConfig: config}
	}
	client := &http.Client{Transport: serverTransport{transport, address, key}, CheckRedirect: checkRedirect}
	return &Client{Address: address, HTTP: client, key: key}, nil
}

func dialer(address endpoint.Address) func(context.Context, string, string) (net.Conn, error) {
	return func(ctx context.Context, network, host string) (net.Conn, error) {
		if address.Socket != "" {
			network, host = address.Dial()
		}
		return new(net.Dialer).DialContext(ctx, network, host)
	}
}

// parsedRoots maps the text of a ca_file to its *x509.CertPool, so that a target's replicas share one.
var parsedRoots sync.Map

func readRoots(path string) (*x509.CertPool, error) {
	pem, err := textfile.Read(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read ca_file: %w; correct its path in the config", err)
	}
	if roots, ok := parsedRoots.Load(string(pem)); ok {
		return roots.(*x509.CertPool), nil
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("ca_file %s holds no certificate; it should be in PEM form", path)
	}
	parsedRoots.Store(string(pem), roots)
	return roots, nil
}

// Close ends the connections that are kept open.
func (c *Client) Close() { c.HTTP.CloseIdleConnections() }

// serverTransport adds the key to each request, and sends a replica's to its IP address.
type serverTransport struct {
	next    http.RoundTripper
	address endpoint.Address
	key     string
}

func (t serverTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set("User-Agent", "tokrec")
	if t.key != "" {
		request.Header.Set("Authorization", "Bearer "+t.key)
	}
	if t.address.HasIP() {
		request.Host = request.URL.Host
		_, request.URL.Host = t.address.Dial()
	}
	return t.next.RoundTrip(request)
}

func (t serverTransport) CloseIdleConnections() {
	if transport, ok := t.next.(*http.Transport); ok {
		transport.CloseIdleConnections()
	}
}

// checkRedirect follows a few redirects within one server. Any other is returned as the response.
func checkRedirect(next *http.Request, earlier []*http.Request) error {
	const maxRedirects = 5
	first := earlier[0].URL
	if len(earlier) > maxRedirects || next.URL.Scheme != first.Scheme || next.URL.Host != first.Host {
		return http.ErrUseLastResponse
	}
	return nil
}
