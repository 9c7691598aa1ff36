package gateway

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tokrec/tokrec/store"
)

// servers are the targets that weights can go to.
type servers struct {
	names []string
	// byAddress holds a target's name by the key of each of its addresses.
	byAddress map[string]string
}

// loadServers gives an address that several targets have had to the one that
// was tried last. An alias comes before any target's own address.
func loadServers(tx *store.Tx, aliases map[string][]string) servers {
	s := servers{byAddress: map[string]string{}}
	targets := readServers(tx)
	for _, t := range targets {
		s.names = append(s.names, t.Name)
	}
	slices.SortStableFunc(targets, func(a, b *store.Target) int { return cmp.Compare(a.Live.LastAttemptMs, b.Live.LastAttemptMs) })
	for _, t := range targets {
		s.add(t.Name, append([]string{t.Address}, t.ReplicaAddresses...))
	}
	for _, t := range targets {
		s.add(t.Name, aliases[t.Name])
	}
	return s
}

// readServers passes over a damaged target, which is reported when it is itself recorded.
func readServers(tx *store.Tx) (targets []*store.Target) {
	for _, name := range tx.Names() {
		if t, err := tx.Target(name); err == nil && !t.IsGateway {
			targets = append(targets, t)
		}
	}
	return targets
}

func (s servers) add(name string, addresses []string) {
	for _, address := range addresses {
		if key := addressKey(address); key != "" {
			s.byAddress[key] = name
		}
	}
}

// find returns the name of the target that a text names or is an address of, or "".
func (s servers) find(text string) string {
	if slices.Contains(s.names, text) {
		return text
	}
	inOtherCase := slices.DeleteFunc(slices.Clone(s.names), func(name string) bool { return !strings.EqualFold(name, text) })
	if len(inOtherCase) == 1 {
		return inOtherCase[0]
	}
	return s.byAddress[addressKey(text)]
}
