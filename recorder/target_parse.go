package recorder

import (
	"errors"
	"fmt"

	"github.com/tokrec/tokrec/internal/endpoint"
	"github.com/tokrec/tokrec/recorder/internal/discovery"
)

// parsedTarget is a target that has passed the checks that need no ledger.
type parsedTarget struct {
	Target
	// address is the parsed Address, if the target has one, and replicas are the parsed Replicas.
	address  endpoint.Address
	replicas []endpoint.Address
}

// parseTargets checks each target, and that no two have the same address.
func parseTargets(targets []Target) ([]parsedTarget, error) {
	parsed := make([]parsedTarget, len(targets))
	taken := map[string]bool{}
	for i, target := range targets {
		var err error
		parsed[i], err = parseTarget(target)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrBadTarget, err)
		}
		for _, address := range parsed[i].givenAddresses() {
			if taken[address.Key()] {
				return nil, fmt.Errorf("%w: %s is given twice, which would count it twice; leave one out", ErrBadTarget, address)
			}
			taken[address.Key()] = true
		}
	}
	return parsed, nil
}

func parseTarget(t Target) (parsed parsedTarget, err error) {
	parsed.Target = t
	if err := CheckUserLabel(t.UserLabel); err != nil {
		return parsed, err
	}
	switch {
	case t.Saved != nil:
		return parsed, endpoint.CheckName(t.Name)
	case t.FileSD != "" && len(t.Replicas) > 0, !t.hasAddress() && t.Address != "":
		return parsed, errors.New("a target takes only one of url, urls and file_sd")
	case !t.hasAddress() && t.Name == "":
		return parsed, errors.New("a target with urls or file_sd needs a name")
	case t.FileSD != "":
		err = discovery.Files{Pattern: t.FileSD}.Check()
	case len(t.Replicas) > 0:
		parsed.replicas, err = parseReplicas(t.Replicas)
	default:
		parsed.address, err = endpoint.Parse(t.Address)
	}
	switch {
	case err != nil:
		return parsed, err
	case parsed.hasReplicas() && t.Log != "":
		return parsed, errors.New("a log is that of one server, and cannot be combined with replicas; make each server a target of its own")
	case t.Name == "":
		return parsed, nil
	}
	return parsed, endpoint.CheckName(t.Name)
}

func parseReplicas(texts []string) ([]endpoint.Address, error) {
	if len(texts) > discovery.MaxReplicas {
		return nil, fmt.Errorf("urls takes %d addresses at most; divide them among several targets", discovery.MaxReplicas)
	}
	replicas := make([]endpoint.Address, len(texts))
	for i, text := range texts {
		address, err := endpoint.Parse(text)
		if err != nil {
			return nil, err
		}
		if address.DNS {
			return nil, fmt.Errorf("%s is itself a list of replicas; give it as url, not in urls", address)
		}
		replicas[i] = address
	}
	return replicas, nil
}

func (t parsedTarget) hasReplicas() bool { return t.Saved == nil && (t.address.DNS || !t.hasAddress()) }

// givenAddresses returns the addresses that are written in the target.
func (t parsedTarget) givenAddresses() []endpoint.Address {
	if t.hasAddress() {
		return []endpoint.Address{t.address}
	}
	return t.replicas
}
