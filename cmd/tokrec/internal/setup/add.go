package setup

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tokrec/tokrec/cmd/tokrec/internal/config"
	"github.com/tokrec/tokrec/internal/endpoint"
	"github.com/tokrec/tokrec/recorder"
)

// Item is a server with its place in the config.
type Item struct {
	Server
	// Target is the server's in the draft. It is zero for one that has an obstacle and is not in the config.
	Target recorder.Target
	// IsChanged says that the draft has gained the target, or its log.
	IsChanged bool
}

// Add adds to a draft the servers and the logs that it lacks. A server that is listed twice gives one item.
func Add(draft *config.Draft, servers []Server) (items []Item, _ error) {
	for _, server := range servers {
		address, err := endpoint.Parse(server.Address)
		if err != nil {
			server.Obstacle = "has flags that give no address"
		}
		// One file with two servers' lines would count both for each.
		sharesLog := func(other Server) bool { return other.Log == server.Log && !address.Is(other.Address) }
		isLogTaken := func(t recorder.Target) bool { return t.Log == server.Log && !address.Is(t.Address) }
		if server.Log != "" && (slices.ContainsFunc(servers, sharesLog) || slices.ContainsFunc(draft.Targets, isLogTaken)) {
			if !server.wasFound() {
				return nil, fmt.Errorf("%s is the log of another server too, and would count for both; give each a file of its own", server.Log)
			}
			server.Log = ""
		}
		item, err := addServer(draft, server, address)
		if err != nil {
			return nil, err
		}
		at := slices.IndexFunc(items, func(earlier Item) bool { return earlier.Obstacle == "" && address.Is(earlier.Address) })
		if at < 0 || item.Obstacle != "" {
			items = append(items, item)
			continue
		}
		item.IsChanged = item.IsChanged || items[at].IsChanged
		items[at] = item
	}
	return items, nil
}

func addServer(draft *config.Draft, server Server, address endpoint.Address) (item Item, err error) {
	item = Item{Server: server}
	configured := draft.AtAddress(address)
	switch {
	case server.Obstacle != "":
	case configured == nil:
		name := server.Name
		if server.wasFound() && draft.Named(name) != nil {
			name = "" // the name was only a suggestion, so the address stands in for it
		}
		item.IsChanged = true
		err = draft.AddTarget(recorder.Target{Name: name, Address: address.String(), Log: server.Log})
	case configured.Log == "" && server.Log != "" && !config.HasReplicas(*configured):
		item.IsChanged = true
		err = draft.AddLog(configured, server.Log)
	}
	item.Target = *cmp.Or(draft.AtAddress(address), &recorder.Target{})
	return item, err
}
