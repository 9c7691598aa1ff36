package llamaswap

import (
	"context"
	"slices"
	"time"

	"github.com/tokrec/tokrec/recorder/internal/requestlog"
)

// History calls each for the requests up to a cursor from [Server.Begin], or for all if until is nil. The oldest come first.
func (s Server) History(ctx context.Context, until *Cursor, each func(requestlog.Request, time.Time)) error {
	newest, err := s.page(ctx, 1, maxPageRows)
	if err != nil {
		return err
	}
	servers := upstreams{}
	servers.learnFromCommands(ctx, s)
	servers.learnFromRows(newest.Rows)
	var lastID int64
	for number := newest.TotalPages; number >= 1; number-- {
		rows, err := s.rowsAfter(ctx, number, lastID)
		if err != nil {
			return err
		}
		servers.learnFromRows(rows)
		for _, row := range slices.Backward(rows) {
			// After a restart, lower IDs belong to later requests.
			if until != nil && (row.ID > until.Last.ID || row.Time.Unix() > until.LastUnix+1) {
				return nil
			}
			if request, ok := row.request(servers[row.Model]); ok && row.ID > lastID {
				each(request, row.Time)
			}
			lastID = max(lastID, row.ID)
		}
	}
	return nil
}

// rowsAfter returns a page's rows. If new requests have pushed some that follow lastID on to the next page, it adds that page's.
func (s Server) rowsAfter(ctx context.Context, number int, lastID int64) ([]row, error) {
	own, err := s.page(ctx, number, maxPageRows)
	if err != nil || len(own.Rows) == 0 || own.Rows[len(own.Rows)-1].ID <= lastID+1 {
		return own.Rows, err
	}
	older, err := s.page(ctx, number+1, maxPageRows)
	return append(own.Rows, older.Rows...), err
}
