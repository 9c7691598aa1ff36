package aggregate

import (
	"slices"

	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/query/internal/billing"
	"github.com/tokrec/tokrec/store"
)

// addUptime gives a target's cells the time that its replicas were up, and the charge for it.
func (r *cellReader) addUptime(t *store.Target, coverage *Coverage) error {
	byModel, err := r.readUptime(t, coverage)
	if err != nil {
		return err
	}
	for model, uptimes := range byModel {
		for _, uptime := range uptimes {
			last := timerange.IndexAt(r.cutsMs, uptime.UntilMs-1)
			for slice := timerange.IndexAt(r.cutsMs, uptime.FromMs); slice <= last; slice++ {
				part := uptime
				part.Range = uptime.Within(r.sliceRange(slice))
				if part.Ms() == 0 {
					continue
				}
				price := r.placementAt(t.Name, model, part.FromMs).tariff.Price
				c := r.cells.at(slice, model)
				c.upHours += part.Hours()
				c.hourlyCost = c.hourlyCost.Add(price.HourlyCost(part))
			}
		}
	}
	return nil
}

// readUptime returns each model's uptime. The intervals of a target with replicas
// state it. For any other, it is the covered time of the intervals.
func (r *cellReader) readUptime(t *store.Target, coverage *Coverage) (map[string][]billing.Uptime, error) {
	uptimes := map[string][]billing.Uptime{}
	loaded := map[string][]timerange.Range{}
	// Merged intervals would hide the time between them, in which no process ran.
	scan := store.Scan{CutsMs: []int64{r.cutsMs[0], r.cutsMs[len(r.cutsMs)-1]}, Fields: store.Fields(store.UpMs), Singly: true}
	err := r.scope.Tx.Scan(t, scan, func(i *store.Interval) {
		during := timerange.Range{FromMs: i.StartMs, UntilMs: i.EndMs}
		switch upMs := i.Get(store.UpMs); {
		case upMs == store.Unknown:
			loaded[i.Model] = append(loaded[i.Model], during)
		case upMs > 0:
			during.UntilMs = max(during.UntilMs, during.FromMs+1)
			uptimes[i.Model] = appendUptime(uptimes[i.Model], during, upMs, during.Ms())
		}
	})
	if err != nil {
		return nil, err
	}

	covered := map[string]timerange.Union{}
	var edgesMs []int64
	for model, ranges := range loaded {
		covered[model] = timerange.NewUnion(ranges).Without(coverage.Uncovered(model))
		for _, during := range covered[model] {
			edgesMs = append(edgesMs, during.FromMs, during.UntilMs)
		}
	}
	slices.Sort(edgesMs)
	edgesMs = slices.Compact(edgesMs)

	// Between two edges the same models are loaded, and they share the server equally.
	for i := 1; i < len(edgesMs); i++ {
		during := timerange.Range{FromMs: edgesMs[i-1], UntilMs: edgesMs[i]}
		var models []string
		for model, ranges := range covered {
			if len(ranges.Touching(during)) > 0 {
				models = append(models, model)
			}
		}
		for _, model := range models {
			uptimes[model] = appendUptime(uptimes[model], during, 1, int64(len(models)))
		}
	}
	return uptimes, nil
}

// appendUptime appends a time in which replicas/per replicas were up, or extends the last such time.
func appendUptime(uptimes []billing.Uptime, during timerange.Range, replicas, per int64) []billing.Uptime {
	if replicas%per == 0 {
		replicas /= per
		per = 1
	}
	if n := len(uptimes); n > 0 {
		last := &uptimes[n-1]
		if last.UntilMs == during.FromMs && last.Replicas == replicas && last.Per == per {
			last.UntilMs = during.UntilMs
			return uptimes
		}
	}
	return append(uptimes, billing.Uptime{Range: during, Replicas: replicas, Per: per})
}
