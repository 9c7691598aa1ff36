package query

import (
	"context"
	"errors"
	"io"

	"github.com/tokrec/tokrec/store"
)

// WriteHTML writes one self-contained page of charts.
func WriteHTML(context.Context, io.Writer, store.DB, Request) error {
	return errors.New("the page is not built yet")
}
