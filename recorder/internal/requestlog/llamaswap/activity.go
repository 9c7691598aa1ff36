// Package llamaswap reads request records from llama-swap's activity API, which
// keeps a row for each request and loads no model.
package llamaswap

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"net/http"
	"time"

	"github.com/tokrec/tokrec/recorder/internal/fetch"
	"github.com/tokrec/tokrec/recorder/internal/requestlog"
)

const (
	activityPath = "/api/metrics/activity"
	// Most ticks find few new rows, so the first request asks for few.
	firstPageRows = 25
	// maxPageRows is the most that llama-swap gives.
	maxPageRows  = 999
	maxPageBytes = 16 << 20
)

// Cursor is where a read stopped. The zero Cursor is before the first row.
type Cursor struct {
	// Last is the newest row below which all rows have been read.
	Last rowMark `json:"last,omitzero"`
	// LastUnix is that row's time, in a cursor from [Server.Begin].
	LastUnix int64 `json:"last_unix,omitempty"`
	// SinceUnix, in a cursor with no Last, leaves out the rows from before that time.
	SinceUnix int64 `json:"since_unix,omitempty"`
	// Backlog is set while a read has run out of time on its way down to Last.
	Backlog   *backlog  `json:"backlog,omitempty"`
	Upstreams upstreams `json:"upstreams,omitempty"`
}

// SkipBacklog returns the cursor after the newest row that has been seen.
func (c Cursor) SkipBacklog() Cursor {
	if c.Backlog != nil {
		return Cursor{Last: c.Backlog.Newest}
	}
	return c
}

// rowMark is enough of a row to know it again: after a restart, its ID is another row's.
type rowMark struct {
	ID   int64  `json:"id"`
	Hash string `json:"hash"`
}

// backlog is how far down from the newest row a read has come.
type backlog struct {
	Newest rowMark `json:"newest"`
	// LowestID and LowestUnix are those of the last row that was read.
	LowestID   int64 `json:"lowest_id"`
	LowestUnix int64 `json:"lowest_unix"`
	// Page is where to go on. New rows push old ones to later pages, never to earlier ones.
	Page int `json:"page"`
}

// Progress is what a read found.
type Progress struct {
	Cursor Cursor
	Tally  requestlog.Tally
	// Interrupted says that time ran out before all new rows were read.
	Interrupted bool
	// Restarted says that llama-swap has restarted and forgotten its rows. Any
	// that it wrote between the last read and the restart are gone, in unknown number.
	Restarted bool
	// LostRows is the number of rows that were pruned before they could be read.
	LostRows int64
}

// Server is a llama-swap.
type Server struct {
	HTTP *http.Client
	// URL is the base to which the API's path is added.
	URL string
	// PageTimeout, unless 0, bounds each request.
	PageTimeout time.Duration
}

// Begin returns a cursor after the newest row.
func (s Server) Begin(ctx context.Context) (Cursor, error) {
	page, err := s.page(ctx, 1, 1)
	if err != nil || len(page.Rows) == 0 {
		return Cursor{}, err
	}
	return Cursor{Last: page.Rows[0].mark(), LastUnix: page.Rows[0].Time.Unix()}, nil
}

// Read counts the rows after the cursor, paging down from the newest.
func (s Server) Read(ctx context.Context, from Cursor) (Progress, error) {
	r := reader{last: from.Last, sinceUnix: from.SinceUnix, backlog: backlog{LowestID: math.MaxInt64}, upstreams: upstreams{}}
	maps.Copy(r.upstreams, from.Upstreams)
	if from.Backlog != nil {
		r.backlog = *from.Backlog
		r.resumed = true
	}
	for pages := 0; ; pages++ {
		number := max(r.Page, 1)
		size := maxPageRows
		if r.Page == 0 {
			size = firstPageRows
		}
		page, err := s.page(ctx, number, size)
		if pages == 0 && len(page.Rows) > 0 && page.Rows[0].mark() != from.Last {
			r.upstreams.learnFromCommands(ctx, s)
		}
		r.upstreams.learnFromRows(page.Rows)
		switch {
		case err != nil && pages > 0 && ctx.Err() != nil:
			r.Interrupted = true
			r.Cursor = Cursor{Last: r.last, SinceUnix: r.sinceUnix, Backlog: &r.backlog, Upstreams: r.upstreams}
			return r.Progress, nil
		case err != nil:
			return Progress{}, err
		case r.take(page.Rows):
		case number >= page.TotalPages || len(page.Rows) == 0:
			r.noteOldest()
		default:
			r.Page++
			continue
		}
		r.Cursor = Cursor{Last: r.Newest, Upstreams: r.upstreams}
		// Rows that came after the backlog's newest are left for the next read.
		r.Interrupted = r.resumed
		return r.Progress, nil
	}
}

// reader is a read in progress.
type reader struct {
	Progress
	backlog
	last      rowMark
	sinceUnix int64
	resumed   bool
	upstreams upstreams
}

// take counts the rows of a page that are new, and reports whether the read is done.
func (r *reader) take(rows []row) (done bool) {
	for _, row := range rows {
		switch {
		case row.ID >= r.LowestID: // read already, on an earlier page
			continue
		case r.resumed && row.Time.Unix() > r.LowestUnix+1:
			// A lower ID at a later time: it restarted since the backlog was left.
			return true
		case r.Newest.ID == 0:
			r.Newest = row.mark()
		}
		if row.Time.Unix() < r.sinceUnix {
			return true
		}
		if row.ID <= r.last.ID {
			isNext := r.LowestID == r.last.ID+1
			if row.ID == r.last.ID && row.mark() == r.last || row.ID < r.last.ID && isNext {
				return true
			}
			r.noteRestart()
		}
		r.LowestID = row.ID
		r.LowestUnix = row.Time.Unix()
		if request, ok := row.request(r.upstreams[row.Model]); ok {
			r.Tally.Add(request)
		}
	}
	return false
}

func (r *reader) noteRestart() {
	r.Restarted = true
	r.last = rowMark{}
}

// noteOldest handles the end of the rows, before the last one read was met.
func (r *reader) noteOldest() {
	switch {
	case r.Newest.ID != 0:
		r.LostRows = max(0, r.LowestID-r.last.ID-1)
	case r.last.ID != 0:
		r.noteRestart()
	}
}

type page struct {
	Rows       []row `json:"data"`
	TotalPages int   `json:"total_pages"`
}

var errNoPage = errors.New("its answer is not a whole page of activity; check the target's address")

func (s Server) page(ctx context.Context, number, size int) (page, error) {
	// Any other JSON object must not pass for an empty list, which means a restart.
	p := page{TotalPages: -1}
	err := s.get(ctx, fmt.Sprintf("%s?limit=%d&page=%d", activityPath, size, number), &p)
	if err == nil && p.TotalPages < 0 {
		err = errNoPage
	}
	if err != nil {
		return page{}, fmt.Errorf("cannot read llama-swap's %s: %w", activityPath, err)
	}
	return p, nil
}

// get decodes the JSON at a path.
func (s Server) get(ctx context.Context, path string, into any) error {
	if s.PageTimeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, s.PageTimeout)
		defer cancel()
	}
	response, err := fetch.Request{URL: s.URL + path}.Send(ctx, s.HTTP)
	switch fetch.StatusOf(err) {
	case http.StatusOK:
	case 0:
		return err
	case http.StatusNotFound:
		return errors.New("it is not there; upgrade to llama-swap v236 or later")
	case http.StatusUnauthorized, http.StatusForbidden:
		return errors.New("it needs a key; give the target one of llama-swap's apiKeys")
	default:
		return fmt.Errorf("it answered %w; see llama-swap's own log", err)
	}
	defer response.Body.Close()
	if json.NewDecoder(io.LimitReader(response.Body, maxPageBytes)).Decode(into) != nil {
		return errNoPage
	}
	return nil
}
