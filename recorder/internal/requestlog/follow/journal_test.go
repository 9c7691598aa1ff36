package follow

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/tokrec/tokrec/internal/testutil/journaltest"
)

const unit = "_SYSTEMD_UNIT=llama.service"

func TestJournalIsReadFromItsCursor(t *testing.T) {
	journal := journaltest.New(t)
	journal.Append(unit, "request 1", "request 2")
	f := &follower{t: t, log: "journal:llama"}
	old := 0
	if progress := f.store(Begin(t.Context(), f.log, countRequests(&old))); old != 2 || progress.Interrupted {
		t.Fatalf("Begin gave %d requests: %+v", old, progress)
	}
	f.expect(0)
	journal.Append(unit, "request 3", "srv two in one entry\nrequest 4")
	journal.Append("_SYSTEMD_UNIT=other.service", "request 5")
	if requests, progress := f.tick(endedContext()); requests != 0 || !progress.Interrupted {
		t.Errorf("an ended context gave %d requests: %+v", requests, progress)
	}
	f.expect(2)
	f.expect(0)

	journal.Append(unit, "request 6")
	journal.Vacuum()
	journal.Append(unit, "request 7", "request 8")
	f.expectAfterGap(2)
	f.expect(0)
}

func TestJournalSelectorsAndMessages(t *testing.T) {
	journal := journaltest.New(t)
	if progress, err := Begin(t.Context(), "journal:llama", nil); err != nil || progress != (Progress{}) {
		t.Fatalf("an empty journal gave %+v, %v", progress, err)
	}
	messages := []string{"\x1b[32mcolour\x1b[0m", `"quotes" \ and é`, strings.Repeat("long ", 2000)}
	journal.Append("CONTAINER_NAME=llm", messages...)
	journal.Append(fmt.Sprintf("_SYSTEMD_USER_UNIT=llama.service\n_UID=%d", os.Getuid()), "a user's")
	for log, want := range map[string][]string{"journal:CONTAINER_NAME=llm": messages, "journal-user:llama": {"a user's"}, "journal:llama": nil} {
		var got []string
		_, err := Read(t.Context(), log, Cursor{}, func(line []byte) (_, _ bool) {
			got = append(got, string(line))
			return true, false
		})
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("%s gave %.80q, %v", log, got, err)
		}
	}
}

func TestJournalWithoutJournalctl(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	if _, err := Begin(t.Context(), "journal:llama", nil); !errors.Is(err, errNoJournalctl) {
		t.Errorf("got %v", err)
	}
}
