package recorder_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

var worlds = flag.Int("worlds", 2, "the number of hostile worlds of each kind")

// trial records one world, and keeps every final row that it sees.
type trial struct {
	*testLedger
	*world
	t       *testing.T
	start   time.Time
	targets []recorder.Target
	// retiredTicks is, for each target, how many more ticks leave it out.
	retiredTicks []int
	// asReplicas says for each target that its address is given as a list of one replica.
	asReplicas [2]bool
	finals     []finalRows
}

// finalRows are the rows of one request that were final when it was made.
type finalRows struct {
	request query.Request
	rows    []query.UsageRow
	total   *query.UsageRow
}

func newTrial(t *testing.T, kind worldKind, seed int) *trial {
	w := &world{random: rand.New(rand.NewPCG(uint64(seed), 1)), worldKind: kind, sites: map[string]*site{}}
	tr := &trial{testLedger: newTestLedger(t, t.TempDir(), w), world: w, t: t}
	w.clock = tr.testLedger.clock
	tr.start = w.clock.Now()
	for _, name := range []string{"one", "two"} {
		s := &site{takesTurns: w.random.IntN(2) == 0, pairsPerTick: []int64{100, 2000, 30_000}[w.random.IntN(3)]}
		s.random = rand.New(rand.NewPCG(uint64(seed), w.random.Uint64()))
		s.movesAtEachRequest = !w.sticks
		count := 1
		if kind := w.random.IntN(3); kind > 0 {
			count = 2 + w.random.IntN(7)
			s.merges = kind == 1 && w.identity != byHeader
		}
		for range count {
			age := time.Duration(1+w.random.IntN(1000)) * time.Hour
			oldPairs := int64(age/(5*time.Minute)) * s.pairsPerTick
			if w.readsFromStart {
				oldPairs = 0
			}
			s.processes = append(s.processes, w.start("m", age, oldPairs))
		}
		w.sites[name+":8000"] = s
		tr.targets = append(tr.targets, recorder.Target{Name: name, Address: name + ":8000", Probe: w.random.IntN(2) == 0})
		tr.retiredTicks = append(tr.retiredTicks, 0)
	}
	// Each replica gives a first reading before it has served anything.
	for turn := 0; w.readsFromStart && turn < 8; turn++ {
		for _, s := range w.sites {
			s.turn = turn % len(s.processes)
		}
		tr.tick(recorder.Target{Name: "one", Address: "one:8000"}, recorder.Target{Name: "two", Address: "two:8000"})
	}
	return tr
}

// hostileTick lets five minutes of disturbances pass, and records.
func (tr *trial) hostileTick() {
	tr.world.clock.Advance(4 * time.Minute)
	switch chance := tr.random.IntN(100); {
	case chance == 0 && !tr.readsFromStart:
		tr.targets[0].Address, tr.targets[1].Address = tr.targets[1].Address, tr.targets[0].Address
		// Another target's tick has emptied any cache.
		for _, s := range tr.sites {
			s.answers = nil
		}
	case chance < 3 && tr.world.clock.Now().Sub(tr.start) > time.Hour:
		tr.retiredTicks[chance%2] = 1 + tr.random.IntN(20)
		if err := tr.Retire(tr.t.Context(), tr.targets[chance%2].Name); err != nil {
			tr.t.Fatal(err)
		}
	}
	for i, target := range tr.targets {
		tr.disturb(tr.sites[target.Address], tr.readsFromStart, tr.retiredTicks[i] <= 0)
	}
	tr.world.clock.Advance(time.Minute)
	tr.record()
}

func (tr *trial) record() {
	var due []recorder.Target
	for i, target := range tr.targets {
		tr.retiredTicks[i]--
		if tr.asReplicas[i] {
			target.Replicas = []string{target.Address}
			target.Address = ""
		}
		if tr.retiredTicks[i] < 0 {
			due = append(due, target)
		}
	}
	outcomes, err := tr.Record(tr.t.Context(), due...)
	if err != nil {
		tr.t.Fatal(err)
	}
	for _, o := range outcomes {
		if o.Err != nil {
			tr.t.Fatal(o.Err)
		}
	}
}

func (tr *trial) ask(request query.Request) *query.Report[query.UsageRow] {
	request.Now = tr.world.clock.Now()
	request.Zone = time.UTC
	report, err := query.Usage(tr.t.Context(), tr.DB, request)
	if err != nil {
		tr.t.Fatal(err)
	}
	return report
}

// keepFinalRows asks a random question about the last hours.
func (tr *trial) keepFinalRows() {
	pick := func(choices ...[]string) []string { return choices[tr.random.IntN(len(choices))] }
	until := tr.world.clock.Now().Add(-time.Duration(tr.random.IntN(900)) * time.Second)
	request := query.Request{
		Since: until.Add(-time.Duration(1+tr.random.IntN(200)) * time.Minute), Until: until,
		Targets: pick(nil, nil, []string{"one"}), Models: pick(nil, nil, []string{"m"}, []string{"other"}),
		Step: []time.Duration{0, 7 * time.Minute}[tr.random.IntN(2)],
	}
	for _, dimension := range pick([]string{"none"}, []string{"target"}, []string{"model"}, []string{"target", "model"}) {
		request.By = append(request.By, query.Dimension(dimension))
	}
	report := tr.ask(request)
	kept := finalRows{request: request}
	for _, row := range report.Rows {
		if row.Final {
			kept.rows = append(kept.rows, row)
		}
	}
	if report.Total.Final {
		kept.total = report.Total
	}
	tr.finals = append(tr.finals, kept)
}

func (tr *trial) checkFinalRows() (checked int) {
	figuresOnly := cmpopts.IgnoreUnexported(query.UsageRow{})
	for _, kept := range tr.finals {
		report := tr.ask(kept.request)
		now := map[string]query.UsageRow{}
		for _, row := range report.Rows {
			now[fmt.Sprint(row.Group)] = row
		}
		for _, row := range kept.rows {
			if diff := cmp.Diff(row, now[fmt.Sprint(row.Group)], figuresOnly); diff != "" {
				tr.t.Fatalf("a final row of %+v has changed:\n%s", kept.request, diff)
			}
		}
		if diff := cmp.Diff(kept.total, report.Total, figuresOnly); kept.total != nil && diff != "" {
			tr.t.Fatalf("the final total of %+v has changed:\n%s", kept.request, diff)
		}
		checked += len(kept.rows)
	}
	return checked
}

// checkRecovery ends all disturbances, and wants the half hour after two more hours to be exact.
func (tr *trial) checkRecovery() {
	for _, s := range tr.sites {
		s.failure = nil
		s.stale = 0
		s.movesAtEachRequest = false
	}
	clear(tr.retiredTicks)
	var since time.Time
	var served int64
	for tick := range 30 {
		if tick == 24 {
			since = tr.world.clock.Now()
			served = 0
		}
		tr.world.clock.Advance(5 * time.Minute)
		for _, address := range []string{"one:8000", "two:8000"} {
			s := tr.sites[address]
			before := s.processes[s.turn].pairs
			all := tr.serve(s, 1)
			if s.merges {
				served += all
			} else {
				served += 2 * (s.processes[s.turn].pairs - before)
			}
		}
		tr.record()
	}
	total := tr.ask(query.Request{Since: since, Until: tr.world.clock.Now()}).Total
	if got := *total.PromptTokens + *total.GenerationTokens; got != served || *total.Coverage != 1 {
		tr.t.Errorf("two hours after the last disturbance, %d of %d tokens were counted, with coverage %v", got, served, *total.Coverage)
	}
}

// counted returns the usage of all history, and its probes' tokens.
func (tr *trial) counted() (usage, probes int64) {
	total := tr.ask(query.Request{Until: tr.world.clock.Now().Add(time.Hour)}).Total
	return *total.PromptTokens + *total.GenerationTokens, total.ProbeTokens
}

func TestPromisesInAHostileWorld(t *testing.T) {
	for _, kind := range []worldKind{
		{identity: byStartTime, sticks: true, hasCaches: true, readsFromStart: true},
		{identity: byStartTime, sticks: true, hasCaches: true},
		{identity: byStartTime, hasCaches: true},
		{identity: byHeader, hasCaches: true},
		{identity: noIdentity},
		// Nothing can show that these are not restarts, so they are only measured.
		{identity: byHeader, sticks: true},
		{identity: noIdentity, sticks: true},
		{identity: noIdentity, hasCaches: true},
	} {
		canBeKnown := kind.identity == byStartTime || !kind.sticks && (kind.identity == byHeader || !kind.hasCaches)
		var finalRows, tooHigh, flagged int
		var worstExcess float64
		for seed := range *worlds {
			t.Run(fmt.Sprintf("%v/%d", kind, seed), func(t *testing.T) {
				tr := newTrial(t, kind, seed)
				for tick := range 150 {
					tr.hostileTick()
					if tick%3 == 0 {
						tr.keepFinalRows()
					}
				}
				tr.checkRecovery()
				finalRows += tr.checkFinalRows()

				usage, probes := tr.counted()
				all, users := tr.shown()
				switch {
				case kind.readsFromStart && usage+probes != all:
					t.Errorf("%d tokens were counted, and the readings showed %d", usage+probes, all)
				case usage > users && canBeKnown:
					t.Errorf("%d tokens are usage, and users were served %d", usage, users)
				case usage > users:
					tooHigh++
					if tr.hasEvent("one", store.Unusual) || tr.hasEvent("two", store.Unusual) {
						flagged++
					}
					worstExcess = max(worstExcess, float64(usage-users)/float64(users))
					t.Logf("%d too high, of %d", usage-users, users)
				}
			})
		}
		t.Logf("%+v: %d final rows stayed; %d of %d worlds were too high, %d with an unusual event, and the worst by %.0f%%",
			kind, finalRows, tooHigh, *worlds, flagged, 100*worstExcess)
	}
}
