package recorder

import (
	"cmp"
	"context"
	"io"
	"time"

	"github.com/tokrec/tokrec/recorder/internal/gateway"
)

// ImportedUsers is what a file of users held: its Rows and Users, the Targets and Models that it names, and its First and Last day.
type ImportedUsers = gateway.Imported

// ImportUsers stores the weights in a CSV file, in place of those of the targets and days that it covers. All of it lands or none.
func (r Recorder) ImportUsers(ctx context.Context, content io.Reader) (ImportedUsers, error) {
	return gateway.Import(ctx, r.DB, content, r.now(), r.gatewayOptions())
}

// CheckUserLabel says why a label cannot be a [Target]'s UserLabel, or returns nil.
func CheckUserLabel(label string) error { return gateway.CheckUserLabel(label) }

func (r Recorder) gatewayOptions() gateway.Options {
	return gateway.Options{Zone: cmp.Or(r.Zone, time.Local), Aliases: r.Aliases}
}
