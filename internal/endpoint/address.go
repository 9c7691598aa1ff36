// Package endpoint reads the addresses and names by which users point at servers.
package endpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

const socketScheme = "unix://"

// Address is where a server listens.
type Address struct {
	// Socket is the path of a Unix socket, or empty.
	Socket string
	url    url.URL
}

// Parse reads any spelling of an address. Its errors never repeat a password.
func Parse(text string) (Address, error) {
	if path, ok := strings.CutPrefix(text, socketScheme); ok {
		if path = trimEndpoint(path); path == "" {
			return Address{}, errors.New("unix:// needs the socket's path, as in unix:///run/llama.sock")
		}
		path, err := filepath.Abs(path)
		return Address{Socket: path, url: url.URL{Scheme: "http", Host: "localhost"}}, err
	}
	if strings.ContainsAny(text, "@?#") {
		return Address{}, errors.New("an address takes no password, ? or #; give a key in TOKREC_API_KEY or api_key_file")
	}
	invalid := fmt.Errorf("%q is not an address; write :8000, host:8000, https://host/prefix or unix:///path.sock", text)
	hasScheme := strings.Contains(text, "://")
	if !hasScheme {
		text = "http://" + text
	}
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || !hasScheme && u.Port() == "" {
		return Address{}, invalid
	}
	if port, err := strconv.ParseUint(cmp.Or(u.Port(), "1"), 10, 16); err != nil || port == 0 {
		return Address{}, invalid
	}
	if u.Hostname() == "" {
		u.Host = "localhost" + u.Host
	}
	return Address{url: url.URL{Scheme: u.Scheme, Host: strings.ToLower(u.Host), Path: trimEndpoint(u.Path)}}, nil
}

func trimEndpoint(path string) string {
	path = strings.TrimRight(path, "/")
	for _, endpoint := range []string{"/metrics", "/v1/chat/completions", "/v1/completions"} {
		path = strings.TrimSuffix(path, endpoint)
	}
	return strings.TrimRight(strings.TrimSuffix(path, "/v1"), "/")
}

// String returns the address in a form that parses to itself.
func (a Address) String() string {
	if a.Socket != "" {
		return socketScheme + a.Socket
	}
	return a.url.String()
}

// BaseURL is what request paths are added to.
func (a Address) BaseURL() string { return a.url.String() }

// Key is equal for all spellings of one server's address.
func (a Address) Key() string {
	if a.Socket != "" {
		return a.Socket
	}
	host, port := a.url.Hostname(), a.url.Port()
	switch host {
	case "127.0.0.1", "::1", "0.0.0.0", "::", "localhost.":
		host = "localhost"
	}
	if port == "" {
		if port = "80"; a.url.Scheme == "https" {
			port = "443"
		}
	}
	return net.JoinHostPort(host, port) + a.url.Path
}

// Is reports whether a text is a spelling of this address.
func (a Address) Is(text string) bool {
	other, err := Parse(text)
	return err == nil && other.Key() == a.Key()
}

// DefaultName is the name of a target that was given none.
func (a Address) DefaultName() string {
	if a.Socket != "" {
		return filepath.Base(a.Socket)
	}
	return a.Key()
}

// Dial returns the network and address to connect to.
func (a Address) Dial() (network, address string) {
	if a.Socket != "" {
		return "unix", a.Socket
	}
	return "tcp", net.JoinHostPort(a.url.Hostname(), cmp.Or(a.url.Port(), a.url.Scheme))
}

// IsListening reports whether anything accepts connections there.
func (a Address) IsListening(ctx context.Context) bool {
	network, address := a.Dial()
	connection, err := (&net.Dialer{Timeout: 10 * time.Second}).DialContext(ctx, network, address)
	if err == nil {
		connection.Close()
	}
	return err == nil
}
