// Package endpoint reads the addresses and names by which users point at servers.
package endpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

const (
	socketScheme = "unix://"
	dnsPrefix    = "dns+"
)

// Address is where a server listens.
type Address struct {
	// Socket is the path of a Unix socket, or empty.
	Socket string
	// DNS says that the address began with "dns+": each IP address of the host is a replica.
	DNS bool

	url     url.URL
	metrics metricsPage
	// ip, if valid, is connected to in place of the URL's host.
	ip netip.Addr
}

// Parse reads any spelling of an address. Its errors never repeat a password.
func Parse(text string) (Address, error) {
	if path, ok := strings.CutPrefix(text, socketScheme); ok {
		return parseSocket(path)
	}
	text, metrics, err := cutMetricsPage(text)
	if err != nil {
		return Address{}, err
	}
	if strings.ContainsAny(text, "@?#") {
		return Address{}, errors.New("an address takes no password, ? or #; give a key in TOKREC_API_KEY or api_key_file")
	}
	withoutPrefix, isDNS := strings.CutPrefix(text, dnsPrefix)
	u, ok := parseURL(withoutPrefix)
	if !ok {
		return Address{}, fmt.Errorf("%q is not an address; write :8000, host:8000, https://host/prefix or unix:///path.sock", text)
	}
	if metrics.path == "" {
		u.Path = trimEndpoint(u.Path)
	}
	return Address{DNS: isDNS, url: u, metrics: metrics}, nil
}

func parseSocket(path string) (Address, error) {
	path = trimEndpoint(path)
	if path == "" {
		return Address{}, errors.New("unix:// needs the socket's path, as in unix:///run/llama.sock")
	}
	path, err := filepath.Abs(path)
	return Address{Socket: path, url: url.URL{Scheme: "http", Host: "localhost"}}, err
}

// parseURL fills in the scheme and host of a short form. One without a scheme
// needs a port, so that a mistyped name is not taken for a host.
func parseURL(text string) (_ url.URL, ok bool) {
	hasScheme := strings.Contains(text, "://")
	if !hasScheme {
		text = "http://" + text
	}
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https") {
		return url.URL{}, false
	}
	if u.Port() != "" || !hasScheme {
		port, err := strconv.ParseUint(u.Port(), 10, 16)
		if err != nil || port == 0 {
			return url.URL{}, false
		}
	}
	if u.Hostname() == "" {
		u.Host = "localhost" + u.Host
	}
	return url.URL{Scheme: u.Scheme, Host: strings.ToLower(u.Host), Path: u.Path}, true
}

// trimEndpoint cuts an API path that was pasted along with the address.
func trimEndpoint(path string) string {
	path = strings.TrimRight(path, "/")
	for _, endpoint := range []string{"/metrics", "/v1/chat/completions", "/v1/completions"} {
		path = strings.TrimSuffix(path, endpoint)
	}
	return strings.TrimRight(strings.TrimSuffix(path, "/v1"), "/")
}

// AtIP returns one replica of a "dns+" address. Requests to it carry the host's
// name, in the Host header and for TLS, and are connected to ip.
func (a Address) AtIP(ip netip.Addr) Address {
	a.DNS = false
	a.ip = ip
	return a
}

// String returns the address in a form that parses to the same [Address.Key].
func (a Address) String() string {
	if a.Socket != "" {
		return socketScheme + a.Socket
	}
	u := a.url
	if a.ip.IsValid() {
		_, u.Host = a.Dial()
	}
	if a.DNS {
		return dnsPrefix + u.String() + a.metrics.String()
	}
	return u.String() + a.metrics.String()
}

// BaseURL is what request paths are added to.
func (a Address) BaseURL() string { return a.url.String() }

// Hostname is the host's name as it was written, without the port.
func (a Address) Hostname() string { return a.url.Hostname() }

// MetricsPath is what to add to BaseURL to get the metrics, if the address names
// a page of them: "/engine_metrics" or "/federate?…". Otherwise it is empty.
func (a Address) MetricsPath() string { return a.metrics.requestURI() }

// IsFederation reports whether the address is Prometheus's /federate, behind which no LLM API answers.
func (a Address) IsFederation() bool { return a.metrics.path == federatePath }

// Key is equal for all spellings of one server's address.
func (a Address) Key() string {
	if a.Socket != "" {
		return a.Socket
	}
	return a.hostKey() + a.url.Path + a.metrics.String()
}

// KeyOf returns the key of an address that is given as text, or "" if that is none.
func KeyOf(text string) string {
	address, err := Parse(text)
	if err != nil {
		return ""
	}
	return address.Key()
}

func (a Address) hostKey() string {
	switch host := a.dialHost(); host {
	case "127.0.0.1", "::1", "0.0.0.0", "::", "localhost.":
		return net.JoinHostPort("localhost", a.port())
	default:
		return net.JoinHostPort(host, a.port())
	}
}

func (a Address) dialHost() string {
	if a.ip.IsValid() {
		return a.ip.String()
	}
	return a.url.Hostname()
}

func (a Address) port() string {
	if a.url.Scheme == "https" {
		return cmp.Or(a.url.Port(), "443")
	}
	return cmp.Or(a.url.Port(), "80")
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
	return a.hostKey() + a.url.Path + a.metrics.path
}

// Dial returns the network and address to connect to.
func (a Address) Dial() (network, address string) {
	if a.Socket != "" {
		return "unix", a.Socket
	}
	return "tcp", net.JoinHostPort(a.dialHost(), a.port())
}

// HasIP reports whether the address came from [Address.AtIP].
func (a Address) HasIP() bool { return a.ip.IsValid() }

// IsListening reports whether anything accepts connections there.
func (a Address) IsListening(ctx context.Context) bool {
	network, address := a.Dial()
	connection, err := (&net.Dialer{Timeout: 10 * time.Second}).DialContext(ctx, network, address)
	if err == nil {
		connection.Close()
	}
	return err == nil
}
