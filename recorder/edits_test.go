package recorder_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

// editedTrial is a trial in which a person also closes periods, repairs them, and changes the config.
type editedTrial struct {
	*trial
	closedUntil time.Time
}

func (tr *editedTrial) editAtRandom() {
	now := tr.world.clock.Now()
	at := tr.random.IntN(len(tr.targets))
	target := &tr.targets[at]
	since := now.Add(-time.Duration(1+tr.random.IntN(3000)) * time.Second)
	repair := recorder.Repair{Target: target.Name, Since: since, Until: since.Add(7 * time.Minute)}
	switch tr.random.IntN(40) {
	case 0, 1:
		tr.closeUntil(since)
	case 2:
		if _, err := tr.Void(tr.t.Context(), repair); !errors.Is(err, store.ErrClosedMonth) {
			tr.must(err)
		}
	case 3:
		tr.tickUnderWrongClock(48 * time.Hour)
	case 4:
		tr.tickUnderWrongClock(-48 * time.Hour)
	case 5:
		tr.asReplicas[at] = !tr.asReplicas[at]
	}
}

// closeUntil closes a period as if it were a month, and keeps its rows, which must now be final.
func (tr *editedTrial) closeUntil(until time.Time) {
	if !until.After(tr.closedUntil) {
		return
	}
	period := store.ClosedMonth{Name: until.Format(time.RFC3339), SinceMs: tr.closedUntil.UnixMilli(), UntilMs: until.UnixMilli(), Bill: []byte("{}")}
	tr.closeMonth(period)
	request := query.Request{Since: tr.closedUntil, Until: until}
	tr.finals = append(tr.finals, finalRows{request: request, rows: tr.ask(request).Rows})
	tr.closedUntil = until
}

func (tr *editedTrial) tickUnderWrongClock(offset time.Duration) {
	tr.world.clock.Advance(offset)
	tr.record()
	tr.world.clock.Advance(time.Second - offset)
	_, err := tr.Rewind(tr.t.Context())
	tr.must(err)
}

func TestEditsInAHostileWorldStopNoTickAndChangeNoClosedRow(t *testing.T) {
	for _, identity := range []identityKind{byStartTime, byHeader, noIdentity} {
		for seed := range *worlds {
			t.Run(fmt.Sprintf("%s/%d", identity, seed), func(t *testing.T) {
				tr := &editedTrial{trial: newTrial(t, worldKind{identity: identity, sticks: true, hasCaches: true}, seed)}
				tr.closedUntil = tr.start
				for tick := range 60 {
					tr.hostileTick()
					if tick > 10 {
						tr.editAtRandom()
					}
				}
				tr.checkRecovery()
				tr.checkFinalRows()
				usage, _ := tr.counted()
				if _, users := tr.shown(); usage > users && identity == byStartTime {
					t.Errorf("%d tokens are usage, and users were served %d", usage, users)
				}
			})
		}
	}
}
