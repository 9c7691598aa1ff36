// Package fetch asks a server for its counters, without waking or loading anything.
package fetch

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"

	"github.com/tokrec/tokrec/internal/endpoint"
	"github.com/tokrec/tokrec/internal/textfile"
)

// Client talks to one server.
type Client struct {
	Address endpoint.Address
	// HTTP adds the key, uses no proxy and follows no redirect to another server.
	HTTP *http.Client
	key  string
}

// NewClient returns a client for an address. key and caFile may be empty, and
// transport nil for the real network.
func NewClient(address endpoint.Address, key, caFile string, transport http.RoundTripper) (*Client, error) {
	if transport == nil {
		network := &http.Transport{MaxResponseHeaderBytes: 1 << 20, DialContext: dialer(address)}
		if caFile != "" {
			roots, err := readRoots(caFile)
			if err != nil {
				return nil, err
			}
			network.TLSClientConfig = &tls.Config{RootCAs: roots}
		}
		transport = network
	}
	return &Client{address, &http.Client{Transport: keyed{transport, key}, CheckRedirect: checkRedirect}, key}, nil
}

func dialer(address endpoint.Address) func(context.Context, string, string) (net.Conn, error) {
	return func(ctx context.Context, network, host string) (net.Conn, error) {
		if address.Socket != "" {
			network, host = address.Dial()
		}
		return new(net.Dialer).DialContext(ctx, network, host)
	}
}

func readRoots(path string) (*x509.CertPool, error) {
	pem, err := textfile.Read(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read ca_file: %w; correct its path in the config", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("ca_file %s holds no certificate; it should be in PEM form", path)
	}
	return roots, nil
}

// Close ends the connections that are kept open.
func (c *Client) Close() { c.HTTP.CloseIdleConnections() }

type keyed struct {
	next http.RoundTripper
	key  string
}

func (k keyed) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set("User-Agent", "tokrec")
	if k.key != "" {
		request.Header.Set("Authorization", "Bearer "+k.key)
	}
	return k.next.RoundTrip(request)
}

func (k keyed) CloseIdleConnections() {
	if transport, ok := k.next.(*http.Transport); ok {
		transport.CloseIdleConnections()
	}
}

// checkRedirect hands a redirect that is not to be followed to the caller, as the answer.
func checkRedirect(next *http.Request, earlier []*http.Request) error {
	const maxRedirects = 5
	first := earlier[0].URL
	if len(earlier) > maxRedirects || next.URL.Scheme != first.Scheme || next.URL.Host != first.Host {
		return http.ErrUseLastResponse
	}
	return nil
}
