// Package discovery makes the list of a target's replicas: from the addresses
// that are given, from DNS, or from files in Prometheus's file_sd format.
//
// A list that is empty is an answer: no replica runs. An error means that it is
// not known which do.
package discovery

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/tokrec/tokrec/internal/endpoint"
)

// MaxReplicas bounds one target's list, since a tick reads them all at once.
const MaxReplicas = 2000

// Finder is one way to list replicas.
type Finder interface {
	// find returns the replicas in any order, and may repeat one.
	find(ctx context.Context) ([]endpoint.Address, error)
	// WhyEmpty says what an empty list means, and what to check.
	WhyEmpty() string
}

// List returns the replicas that a finder knows of now: each once, and sorted by key.
func List(ctx context.Context, finder Finder) ([]endpoint.Address, error) {
	found, err := finder.find(ctx)
	if err != nil {
		return nil, err
	}
	byKey := make(map[string]endpoint.Address, len(found))
	for _, address := range found {
		if _, seen := byKey[address.Key()]; !seen {
			byKey[address.Key()] = address
		}
	}
	if len(byKey) > MaxReplicas {
		return nil, fmt.Errorf("%d replicas are listed, and a target takes %d at most; divide them among several targets", len(byKey), MaxReplicas)
	}
	list := make([]endpoint.Address, 0, len(byKey))
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		list = append(list, byKey[key])
	}
	return list, nil
}

// Static is a list that is written in the target.
type Static []endpoint.Address

func (s Static) find(context.Context) ([]endpoint.Address, error) { return s, nil }

// WhyEmpty implements [Finder].
func (Static) WhyEmpty() string { return "no replica is given; add one to `urls`" }
