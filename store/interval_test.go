package store

import (
	"encoding/json"
	"strings"
	"testing"
)

// The recorder keeps intervals as JSON between ticks.
func TestLaterFieldsSurviveJSON(t *testing.T) {
	var written, read Interval
	written.Add(AcceptedDraftTokens, 7)
	text, err := json.Marshal(written)
	must(t, err)
	must(t, json.Unmarshal(text, &read))
	if got := read.Get(AcceptedDraftTokens); got != 7 || !strings.Contains(string(text), `"more":[0,7,0`) {
		t.Errorf("read %d back from %s", got, text)
	}

	for _, list := range []string{"[0,9]", "[0,9" + strings.Repeat(",1", 30) + "]"} {
		must(t, json.Unmarshal([]byte(`{"more":`+list+`}`), &read))
		if got := read.Value(AcceptedDraftTokens); got != 9 {
			t.Errorf("read %d from %s, want 9", got, list)
		}
	}
}
