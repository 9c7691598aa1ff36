package recorder

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"
	"unicode"

	"github.com/tokrec/tokrec/internal/textfile"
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
	// UserLabel is the label that names a gateway's users, ahead of `user` and `api_key_alias`.
	UserLabel string

	// Saved, unless nil, is a saved scrape to read instead of Address, and
	// SavedAt its time; the zero time means now.
	Saved   []byte
	SavedAt time.Time
	// TrustRestarts takes every fall for a restart, also where saved scrapes look like those of several processes.
	TrustRestarts bool
}

// ErrBadTarget is wrapped by errors in how targets were given.
var ErrBadTarget = errors.New("bad target")

func (t Target) timeout() time.Duration { return cmp.Or(t.Timeout, 10*time.Second) }

// apiKey returns the key to send, or "" if the target has none. Its errors quote neither
// a file that cannot be opened nor a variable, since either may be the key, pasted in the wrong place.
func (t Target) apiKey() (string, error) {
	switch {
	case t.APIKey != "":
		return trimKey(t.APIKey, "the key")
	case t.APIKeyFile != "":
		content, err := textfile.Read(t.APIKeyFile)
		if pathError, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathError.Err
		}
		if err != nil {
			return "", fmt.Errorf("cannot read api_key_file: %w; it takes the path of a file that holds the key", err)
		}
		return trimKey(string(content), t.APIKeyFile)
	case t.APIKeyEnv != "":
		return trimKey(os.Getenv(t.APIKeyEnv), "the variable that api_key_env names")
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

// hasAddress reports whether the target is read through its Address, which may begin with "dns+".
func (t Target) hasAddress() bool { return t.Saved == nil && t.FileSD == "" && len(t.Replicas) == 0 }
