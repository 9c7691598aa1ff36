package recorder

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/textfile"
	"github.com/tokrec/tokrec/recorder/internal/fetch"
	"github.com/tokrec/tokrec/store"
)

// Target is a server to read.
type Target struct {
	// Name owns the history. If it is empty, it is the name under which the
	// ledger knows the address, or else is made from the address.
	Name string
	// Address is http[s]://host:port[/prefix], host:port, :port or unix:///path.sock.
	Address string

	// The key is APIKey, or else is read at each tick from a file or an environment variable.
	APIKey, APIKeyFile, APIKeyEnv string
	// CAFile holds, in PEM form, the certificates to trust instead of the system's.
	CAFile string
	// Timeout bounds one attempt; 0 means 10 seconds.
	Timeout time.Duration
	// MinInterval makes ticks skip the target until its last reading is that old.
	MinInterval time.Duration
	// Log is llama.cpp's --log-file, from which its requests are counted.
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

// Address is a checked address.
type Address struct {
	// URL is the address in full, and with an absolute path if it is a socket's.
	URL string
	// Key is equal for all spellings of one server's address.
	Key string
}

// ParseAddress checks any spelling of an address.
func ParseAddress(text string) (Address, error) {
	address, err := fetch.ParseAddress(text)
	return Address{address.String(), address.Key()}, err
}

// CheckName says why a text cannot name a target, or returns nil.
func CheckName(name string) error {
	const maxBytes = 255
	switch {
	case name == "" || len(name) > maxBytes:
		return fmt.Errorf("a target's name takes 1 to %d bytes, and %q does not", maxBytes, plain.Excerpt(name))
	case plain.Text(name) != name || strings.TrimSpace(name) != name:
		return fmt.Errorf("the name %q has a control character, or a space at one end; leave that out", name)
	}
	return nil
}

func (t Target) timeout() time.Duration { return cmp.Or(t.Timeout, 10*time.Second) }

func (t Target) apiKey() (string, error) {
	key, source := t.APIKey, "the key"
	switch {
	case key != "":
	case t.APIKeyFile != "":
		content, err := textfile.Read(t.APIKeyFile)
		if err != nil {
			return "", fmt.Errorf("cannot read api_key_file: %w", err)
		}
		key, source = string(content), t.APIKeyFile
	case t.APIKeyEnv != "":
		key, source = os.Getenv(t.APIKeyEnv), "$"+t.APIKeyEnv
	default:
		return "", nil
	}
	if key = strings.TrimSpace(key); key == "" || strings.ContainsFunc(key, unicode.IsControl) {
		return "", fmt.Errorf("%s is empty or has several lines; it should hold the key alone", source)
	}
	return key, nil
}

// knownAddresses returns the ledger's targets by the key of their address,
// the one that was read last first. tx may be nil.
func knownAddresses(tx *store.Tx) map[string][]*store.Target {
	known := map[string][]*store.Target{}
	if tx == nil {
		return known
	}
	for _, name := range tx.Names() {
		t, err := tx.Target(name)
		if err != nil {
			continue // it is reported when it is itself read
		}
		if address, err := fetch.ParseAddress(t.Address); err == nil {
			known[address.Key()] = append(known[address.Key()], t)
		}
	}
	for _, same := range known {
		slices.SortFunc(same, func(a, b *store.Target) int { return cmp.Compare(b.Live.LastAttemptMs, a.Live.LastAttemptMs) })
	}
	return known
}
