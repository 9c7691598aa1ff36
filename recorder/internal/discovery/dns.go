package discovery

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/tokrec/tokrec/internal/endpoint"
)

// DNS lists every IP address of a host, as of a headless service in Kubernetes.
type DNS struct {
	Service endpoint.Address
	// LookupHost is the resolver; nil means the system's.
	LookupHost func(ctx context.Context, host string) ([]string, error)
}

func (d DNS) find(ctx context.Context) ([]endpoint.Address, error) {
	lookupHost := d.LookupHost
	if lookupHost == nil {
		// Without StrictErrors, a lookup whose query for IPv4 timed out could
		// return the IPv6 addresses, and every replica would seem to be a new one.
		lookupHost = (&net.Resolver{StrictErrors: true}).LookupHost
	}
	texts, err := lookupHost(ctx, d.Service.Hostname())
	if dnsError, ok := errors.AsType[*net.DNSError](err); ok && dnsError.IsNotFound {
		return nil, nil // a headless service has no record while no pod is ready
	}
	if err != nil {
		return nil, fmt.Errorf("%w; check that DNS can be reached from here", err)
	}

	var ipv4, ipv6 []endpoint.Address
	for _, text := range texts {
		ip, err := netip.ParseAddr(text)
		if err != nil {
			return nil, fmt.Errorf("the resolver's answer for %s is no IP address: %w", d.Service.Hostname(), err)
		}
		ip = ip.Unmap()
		if ip.Is4() {
			ipv4 = append(ipv4, d.Service.AtIP(ip))
		} else {
			ipv6 = append(ipv6, d.Service.AtIP(ip))
		}
	}
	// A dual-stack pod has an address of each kind, and reading both would count it twice.
	if len(ipv4) > 0 {
		return ipv4, nil
	}
	return ipv6, nil
}

// Restore returns the address of a replica that an earlier list had, from its String.
// One that DNS has listed gets the service's name back, which its String lacks.
func Restore(finder Finder, text string) (endpoint.Address, error) {
	address, err := endpoint.Parse(text)
	d, isDNS := finder.(DNS)
	if err != nil || !isDNS {
		return address, err
	}
	ip, err := netip.ParseAddr(address.Hostname())
	if err == nil && d.Service.AtIP(ip).Key() == address.Key() {
		return d.Service.AtIP(ip), nil
	}
	return address, nil // it is from before the target was changed to this service
}

// WhyEmpty implements [Finder].
func (d DNS) WhyEmpty() string {
	return "DNS has no address for " + d.Service.Hostname() + "; start a replica, or check the name"
}
