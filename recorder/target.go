package recorder

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"
	"unicode"

	"github.com/tokrec/tokrec/internal/endpoint"
	"github.com/tokrec/tokrec/internal/textfile"
	"github.com/tokrec/tokrec/recorder/internal/discovery"
)

// Target is a server to read, or several replicas that are recorded as one.
type Target struct {
	// Name owns the history. If it is empty, it is the name under which the
	// ledger knows the address, or else is made from the address.
	Name string
	// Address is http[s]://host:port[/prefix], host:port, :port or unix:///path.sock.
	// With "dns+" before it, every IP address of the host is a replica.
	Address string
	// Replicas, in place of Address, are the addresses of several servers that
	// are recorded under one name. Name is then required.
	Replicas []string
	// FileSD, in place of Address, is a glob pattern for JSON files in
	// Prometheus's file_sd format, which list the replicas. Name is then required.
	FileSD string

	// The key is APIKey, or else is read at each tick from a file or an environment variable.
	APIKey, APIKeyFile, APIKeyEnv string
	// CAFile holds, in PEM form, the certificates to trust instead of the system's.
	CAFile string
	// Timeout bounds one attempt; 0 means 10 seconds.
	Timeout time.Duration
	// MinInterval makes ticks skip the target until its last reading is that old.
	MinInterval time.Duration
	// Log is the output of llama.cpp or Ollama, from which its usage is counted: a
	// path, "journal:UNIT", "journal-user:UNIT" or "journal:FIELD=VALUE".
	Log string
	// Probe sends one small probe after each reading.
	Probe bool

	// Saved, unless nil, is a saved scrape to read instead of Address, and
	// SavedAt its time; the zero time means now.
	Saved   []byte
	SavedAt time.Time
}

// ErrBadTarget is wrapped by errors in how targets were given.
var ErrBadTarget = errors.New("bad target")

func (t Target) timeout() time.Duration { return cmp.Or(t.Timeout, 10*time.Second) }

// apiKey returns the key to send, or "" if the target has none.
func (t Target) apiKey() (string, error) {
	switch {
	case t.APIKey != "":
		return trimKey(t.APIKey, "the key")
	case t.APIKeyFile != "":
		content, err := textfile.Read(t.APIKeyFile)
		if err != nil {
			return "", fmt.Errorf("cannot read api_key_file: %w", err)
		}
		return trimKey(string(content), t.APIKeyFile)
	case t.APIKeyEnv != "":
		return trimKey(os.Getenv(t.APIKeyEnv), "$"+t.APIKeyEnv)
	}
	return "", nil
}

// trimKey strips the space around a key. origin names where it came from, for the error.
func trimKey(key, origin string) (string, error) {
	key = strings.TrimSpace(key)
	if key == "" || strings.ContainsFunc(key, unicode.IsControl) {
		return "", fmt.Errorf("%s is empty or has several lines; it should hold the key alone", origin)
	}
	return key, nil
}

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

// hasAddress reports whether the target is read through its Address, which may begin with "dns+".
func (t Target) hasAddress() bool { return t.Saved == nil && t.FileSD == "" && len(t.Replicas) == 0 }

func (t parsedTarget) hasReplicas() bool { return t.Saved == nil && (t.address.DNS || !t.hasAddress()) }

// isDiscovered reports whether the target's replicas come from DNS or from files.
func (t parsedTarget) isDiscovered() bool { return t.hasReplicas() && len(t.replicas) == 0 }

// givenAddresses returns the addresses that are written in the target.
func (t parsedTarget) givenAddresses() []endpoint.Address {
	if t.hasAddress() {
		return []endpoint.Address{t.address}
	}
	return t.replicas
}
