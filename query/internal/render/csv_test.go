package render

import (
	"fmt"
	"strings"
	"testing"
)

func TestCSV_KeepsRowsInOrderAtAnyLength(t *testing.T) {
	columns := []ColumnOf[int64]{CountColumn("n", "", func(n *int64) *int64 { return n })}
	for _, length := range []int64{0, 1, 512, 513, 1024, 1025, 2600} {
		var rows []int64
		var got, want strings.Builder
		want.WriteString("n\r\n")
		for n := range length {
			rows = append(rows, n)
			fmt.Fprint(&want, n, "\r\n")
		}
		if err := CSV(&got, SheetOf(rows, nil, columns), Style{}); err != nil || got.String() != want.String() {
			t.Errorf("%d rows: got %d bytes and the error %v, want %d bytes", length, got.Len(), err, want.Len())
		}
	}
}
