package endpoint

import (
	"fmt"
	"strings"

	"github.com/tokrec/tokrec/internal/plain"
)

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
