package peers

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"time"
)

// Query is a PromQL expression, evaluated at End or, with a Step, at every step from Start to End.
type Query struct {
	Expression string
	Start, End time.Time
	Step       time.Duration
}

// Series is one series of an answer, with its values in order of time.
type Series struct {
	Name, Target, Model string
	Values              []float64
}

// QueryURL returns the address that answers q.
func (s *Server) QueryURL(q Query) string {
	stamp := func(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }
	if q.Step == 0 {
		return s.URL + "/api/v1/query?" + url.Values{"query": {q.Expression}, "time": {stamp(q.End)}}.Encode()
	}
	return s.URL + "/api/v1/query_range?" + url.Values{
		"query": {q.Expression}, "start": {stamp(q.Start)}, "end": {stamp(q.End)}, "step": {fmt.Sprint(q.Step.Seconds())},
	}.Encode()
}

// Ask returns the answer to q.
func (s *Server) Ask(ctx context.Context, q Query) ([]Series, error) {
	answer, err := fetch(ctx, http.MethodGet, s.QueryURL(q), nil)
	if err != nil {
		return nil, err
	}
	return ParseAnswer(answer)
}

// ParseAnswer reads what a QueryURL returned.
func ParseAnswer(answer []byte) ([]Series, error) {
	type sample [2]json.Number // a time and a value
	var parsed struct {
		Data struct {
			Result []struct {
				Metric struct {
					Name          string `json:"__name__"`
					Target, Model string
				}
				Value  *sample
				Values []sample
			}
		}
	}
	if err := json.Unmarshal(answer, &parsed); err != nil {
		return nil, fmt.Errorf("cannot read the peer's answer: %w", err)
	}
	var all []Series
	for _, result := range parsed.Data.Result {
		series := Series{Name: result.Metric.Name, Target: result.Metric.Target, Model: result.Metric.Model}
		if result.Value != nil {
			result.Values = []sample{*result.Value}
		}
		for _, s := range result.Values {
			value, err := s[1].Float64()
			if err != nil {
				return nil, fmt.Errorf("cannot read the peer's answer: %w", err)
			}
			series.Values = append(series.Values, value)
		}
		all = append(all, series)
	}
	return all, nil
}
