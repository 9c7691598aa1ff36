package recorder_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

// scrapedAt is the time of a fake server's first scrape. Further ones come each minute.
const scrapedAt = firstLineSeconds + 30

// absent stands for a scrape that lacks a series.
const absent = -1

type fakeSeries struct {
	labels map[string]string
	values []int
	// delaySeconds is how much later than the others its scraper comes.
	delaySeconds int
}

// scraped returns a series with labels written like "job=a instance=b".
func scraped(name, labels string, values ...int) fakeSeries {
	series := fakeSeries{labels: map[string]string{"__name__": name}, values: values}
	for label := range strings.FieldsSeq(labels) {
		name, value, _ := strings.Cut(label, "=")
		series.labels[name] = value
	}
	return series
}

func promptSeries(labels string, values ...int) fakeSeries {
	return scraped("vllm:prompt_tokens_total", "model_name=m "+labels, values...)
}

// startSeries takes start times as minutes after the first scrape, less one hour for 0.
func startSeries(labels string, minutes ...int) fakeSeries {
	series := scraped("process_start_time_seconds", labels)
	for _, minute := range minutes {
		startSeconds := scrapedAt + 60*minute - 20
		if minute == 0 {
			startSeconds -= 3600
		}
		series.values = append(series.values, startSeconds)
	}
	return series
}

// risingBy returns the values of a counter over so many scrapes.
func risingBy(step, scrapes int) (values []int) {
	for i := range scrapes {
		values = append(values, 1000+step*i)
	}
	return values
}

// queryAPI answers each query with its series' samples in the range that is asked for.
type queryAPI []fakeSeries

func queriedRange(r *http.Request) (fromSeconds, untilSeconds int) {
	query := r.FormValue("query")
	length, _ := strconv.Atoi(strings.TrimSuffix(query[strings.LastIndex(query, "[")+1:], "s]"))
	untilSeconds, _ = strconv.Atoi(r.FormValue("time"))
	return untilSeconds - length, untilSeconds
}

func (api queryAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	from, until := queriedRange(r)
	var results []string
	for _, series := range api {
		var samples []string
		for i, value := range series.values {
			if at := scrapedAt + series.delaySeconds + 60*i; at >= from && at <= until && value != absent {
				samples = append(samples, fmt.Sprintf(`[%d,"%d"]`, at, value))
			}
		}
		if len(samples) > 0 {
			labels, _ := json.Marshal(series.labels)
			results = append(results, fmt.Sprintf(`{"metric":%s,"values":[%s]}`, labels, strings.Join(samples, ",")))
		}
	}
	fmt.Fprintf(w, `{"status":"success","data":{"resultType":"matrix","result":[%s]}}`, strings.Join(results, ","))
}

func minuteOfScrapes(minute int) time.Time { return time.Unix(int64(firstLineSeconds+60*minute), 0) }

// newSampleImport returns a ledger whose clock is ten hours after the first scrape, and an import of all since then.
func newSampleImport(t *testing.T, api http.Handler) (recorder.Recorder, recorder.PrometheusImport) {
	server := httptest.NewServer(api)
	t.Cleanup(server.Close)
	ledger := newImportLedger(t)
	ledger.Now = func() time.Time { return minuteOfScrapes(600) }
	return ledger, recorder.PrometheusImport{URL: server.URL, Since: minuteOfScrapes(0)}
}

func mustImportSamples(t *testing.T, ledger recorder.Recorder, request recorder.PrometheusImport) recorder.Imported {
	t.Helper()
	imported, err := ledger.ImportPrometheus(t.Context(), request)
	if err != nil {
		t.Fatal(err)
	}
	return imported
}

func wantImportedPrompt(t *testing.T, ledger recorder.Recorder, target string, want int64) {
	t.Helper()
	sums := storedSums(t, ledger, target)
	if got := sums.Values[store.UncachedTokens] + sums.Values[store.CachedTokens]; got != want {
		t.Errorf("%s has %d prompt tokens, want %d", target, got, want)
	}
}

func wantErrorWith(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want one with %q", err, want)
	}
}

func TestImportPrometheusUsesEverySample(t *testing.T) {
	const one = "job=a instance=one"
	for name, c := range map[string]struct {
		api       queryAPI
		nameLabel string
		want      int64
	}{
		"two restarts within a step": {api: queryAPI{promptSeries(one, 100, 150, 20, 60, 10, 200, 210)}, want: 50 + 60 + 210},
		"a restart that overtakes":   {api: queryAPI{promptSeries(one, 100, 150, 900, 950), startSeries(one, 0, 0, 2, 2)}, want: 50 + 950},
		"a fall in a step's first scrape": {
			api: queryAPI{promptSeries(one, 100, 100, 100, 100, 150, 20, 160, 170, 180, 190)}, want: 50 + 190,
		},
		"replicas add up": {api: queryAPI{promptSeries(one, 100, 150), promptSeries("job=a instance=two", 7000, 7003)}, want: 53},
		"a replica that leaves and returns": {api: queryAPI{
			promptSeries(one, risingBy(1, 21)...),
			promptSeries("job=a instance=two", 500, 510, absent, absent, absent, absent, absent, absent, absent, absent, absent, absent, absent, absent, absent, absent, 530),
		}, want: 20 + 30},
		"a series that is relabelled": {api: queryAPI{
			promptSeries(one, 100, 150), scraped("up", one, 1, 1),
			promptSeries(one+" pod=p", absent, absent, 160, 170), scraped("up", one+" pod=p", absent, absent, 1, 1),
		}, want: 70},
		"two scrapers of one server": {api: queryAPI{
			promptSeries(one+" replica=x", 100, 150, 160), startSeries(one+" replica=x", 0, 0, 0),
			promptSeries(one+" replica=y", 100, absent, 160, 170), startSeries(one+" replica=y", 0, 0, 0, 0),
		}, want: 70},
		"a server's own labels add up": {api: queryAPI{
			promptSeries(one+" team=x", 100, 150), promptSeries(one+" team=y", 10, 11), scraped("up", one, 1, 1),
		}, want: 51},
		"prefill and decode apart": {api: queryAPI{
			scraped("sglang:prompt_tokens_total", one+" model_name=m engine_type=prefill", 100, 150),
			scraped("sglang:prompt_tokens_total", "job=a instance=two model_name=m engine_type=decode", 100, 150),
		}, want: 50},
		"another program's start time": {api: queryAPI{
			promptSeries(one, 100, 150, 160), startSeries("job=node instance=one", 0, 1, 2),
		}, want: 60},
		"a name label that the start time lacks": {nameLabel: "model_name", api: queryAPI{
			scraped("vllm:prompt_tokens_total", one+" model_name=a", 100, 150, 900), startSeries(one, 0, 0, 2),
		}, want: 50 + 900},
	} {
		t.Run(name, func(t *testing.T) {
			ledger, request := newSampleImport(t, c.api)
			request.NameLabel = c.nameLabel
			if imported := mustImportSamples(t, ledger, request); len(imported.Targets) != 1 || len(imported.Warnings) > 0 {
				t.Errorf("got %+v", imported)
			}
			wantImportedPrompt(t, ledger, "a", c.want)
		})
	}
}

func TestImportPrometheusGoesOnAndLeavesTheNewestMinutes(t *testing.T) {
	var earliestAsked int
	api := queryAPI{promptSeries("job=a instance=one", risingBy(10, 700)...), promptSeries("job=gone instance=two", 1, 2)}
	ledger, request := newSampleImport(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		from, _ := queriedRange(r)
		earliestAsked = min(earliestAsked, from)
		api.ServeHTTP(w, r)
	}))
	request.Since = time.Time{}
	request.Until = minuteOfScrapes(7)
	mustImportSamples(t, ledger, request)
	wantImportedPrompt(t, ledger, "a", 60)
	request.Until = time.Time{}
	mustImportSamples(t, ledger, request)
	wantImportedPrompt(t, ledger, "a", 5940)

	earliestAsked = int(minuteOfScrapes(1000).Unix())
	ledger.Now = func() time.Time { return minuteOfScrapes(612) }
	if imported := mustImportSamples(t, ledger, request); imported.Targets[0].Taken != 2 || int64(earliestAsked) < minuteOfScrapes(594).Unix() {
		t.Errorf("got %+v, from a query that began at %v", imported, time.Unix(int64(earliestAsked), 0))
	}
	wantImportedPrompt(t, ledger, "a", 6040)
}

func TestImportPrometheusShortensChunksAndHoldsNoLock(t *testing.T) {
	var ledger recorder.Recorder
	api := queryAPI{promptSeries("job=a instance=one", risingBy(10, 120)...)}
	ledger, request := newSampleImport(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		writer, err := ledger.DB.Lock(r.Context())
		if err != nil {
			t.Errorf("during a query: %v", err)
			return
		}
		writer.Unlock()
		if from, until := queriedRange(r); until-from > 200 {
			http.Error(w, `{"status":"error","error":"query processing would load too many samples"}`, http.StatusUnprocessableEntity)
			return
		}
		api.ServeHTTP(w, r)
	}))
	request.Until = minuteOfScrapes(120)
	if imported := mustImportSamples(t, ledger, request); imported.Targets[0].Taken != 24 {
		t.Errorf("got %+v, want 24 steps", imported)
	}
	wantImportedPrompt(t, ledger, "a", 1190)
}

func TestImportsFromPrometheusAtOnceCountOnce(t *testing.T) {
	ledger, request := newSampleImport(t, queryAPI{promptSeries("job=a instance=one", risingBy(10, 500)...)})
	var imports sync.WaitGroup
	for _, step := range []time.Duration{time.Minute, 5 * time.Minute, 5 * time.Minute, 7 * time.Minute} {
		own := request
		own.Step = step
		imports.Go(func() {
			if _, err := ledger.ImportPrometheus(t.Context(), own); err != nil {
				t.Error(err)
			}
		})
	}
	imports.Wait()
	wantImportedPrompt(t, ledger, "a", 4990)
}

func TestImportPrometheusLosesNothingToABadAnswer(t *testing.T) {
	const key, begun = "a-key-that-is-secret", `{"status":"success","data":{"resultType":"matrix","result":[`
	answering := func(status int, body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { http.Error(w, body, status) }
	}
	endless := func(start, repeated string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			_, err := io.WriteString(w, start)
			for block := strings.Repeat(repeated, 10_000); err == nil; {
				_, err = io.WriteString(w, block)
			}
		}
	}
	for name, c := range map[string]struct {
		bad  http.HandlerFunc
		want string
	}{
		"a refused key":    {answering(401, key), "the key was refused"},
		"a wrong path":     {answering(404, ""), "the URL that comes before /api/v1/query"},
		"a web page":       {answering(200, "<html>"), "not that of Prometheus's query API"},
		"a warning":        {answering(200, begun+`]},"warnings":["store `+key+` is down"]}`), "may be incomplete: store [key] is down"},
		"a partial answer": {answering(200, begun+`]},"isPartial":true}`), "may be incomplete"},
		"cut short":        {answering(200, begun), "cut short"},
		"always too large": {answering(422, `{"error":"too many samples"}`), "too many samples"},
		"a bad match":      {answering(400, `{"error":"1:9: parse error"}`), "write --match like"},
		"no patterns for names": {
			answering(400, `{"error":"=~ is an unsupported matchtype for the __name__ label"}`),
			"which the import needs: =~ is an unsupported matchtype",
		},
		"endless labels":  {endless(begun, "          "), "too large"},
		"endless samples": {endless(begun+`{"metric":{},"values":[[1,"1"]`, `,[1,"1.`+strings.Repeat("0", 10)+`"]`), "too large"},
		"silence":         {func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }, "raise --timeout"},
	} {
		t.Run(name, func(t *testing.T) {
			api := queryAPI{promptSeries("job=a instance=one", risingBy(10, 200)...)}
			repaired := make(chan struct{})
			ledger, request := newSampleImport(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				from, _ := queriedRange(r)
				select {
				case <-repaired:
				default:
					if from > firstLineSeconds {
						c.bad(w, r)
						return
					}
				}
				if r.Header.Get("Authorization") == "Bearer "+key && r.Header.Get("X-Scope-OrgID") == "lab" {
					api.ServeHTTP(w, r)
				}
			}))
			request.APIKey = key
			request.Header = http.Header{"X-Scope-Orgid": {"lab"}}
			if name == "silence" {
				request.Timeout = time.Second
			}
			_, err := ledger.ImportPrometheus(t.Context(), request)
			wantErrorWith(t, err, c.want)
			wantErrorWith(t, err, "the next run goes on from there")

			close(repaired)
			request.Since = time.Time{}
			request.Timeout = 0
			mustImportSamples(t, ledger, request)
			wantImportedPrompt(t, ledger, "a", 1990)
		})
	}
}

func TestImportPrometheusRefusesSeriesThatItCannotPlace(t *testing.T) {
	const one = "job=a instance=one"
	for want, api := range map[string]queryAPI{
		"no samples of vLLM": {scraped("up", one, 1, 1), startSeries(one, 0, 0)},
		"has no label job":   {promptSeries("instance=one", 1, 2)},
		"two processes have the instance": {
			promptSeries(one+" cluster=x", 1, 2), startSeries(one+" cluster=x", 0, 0),
			promptSeries(one+" cluster=y", 7, 9), startSeries(one+" cluster=y", 1, 1),
		},
	} {
		ledger, request := newSampleImport(t, api)
		_, err := ledger.ImportPrometheus(t.Context(), request)
		wantErrorWith(t, err, want)
		if _, err := os.Stat(ledger.DB.Path); err == nil {
			t.Errorf("%s: a database was made", want)
		}
	}
}

func TestImportPrometheusWarnsOfTwoProcessesWithOneInstanceAndNoStartTime(t *testing.T) {
	const one = "job=a instance=one"
	ledger, request := newSampleImport(t, queryAPI{
		promptSeries(one+" host=x", 0, 10), scraped("up", one+" host=x", 1, 1),
		promptSeries(one+" host=y", 0, 90_000), scraped("up", one+" host=y", 1, 1),
	})
	if warnings := mustImportSamples(t, ledger, request).Warnings; !strings.Contains(fmt.Sprint(warnings), "only one is counted") {
		t.Errorf("got the warnings %q", warnings)
	}
}

func usageBetween(t *testing.T, ledger recorder.Recorder, sinceMinute, untilMinute int) *query.UsageRow {
	t.Helper()
	report, err := query.Usage(t.Context(), ledger.DB, query.Request{Since: minuteOfScrapes(sinceMinute), Until: minuteOfScrapes(untilMinute), Now: ledger.Now()})
	if err != nil {
		t.Fatal(err)
	}
	return report.Total
}

func TestImportPrometheusKeepsTheFirstStepsTokensInThatStep(t *testing.T) {
	ledger, request := newSampleImport(t, queryAPI{promptSeries("job=a instance=one", risingBy(10, 60)...)})
	mustImportSamples(t, ledger, request)
	if tokens := usageBetween(t, ledger, 0, 5).PromptTokens; tokens == nil || *tokens != 40 {
		t.Errorf("the first five minutes have %v tokens, want 40", tokens)
	}
}

func TestImportPrometheusCoversNoTimeBetweenTwoReplicas(t *testing.T) {
	later := append(slices.Repeat([]int{absent}, 120), risingBy(10, 10)...)
	ledger, request := newSampleImport(t, queryAPI{promptSeries("job=a instance=one", risingBy(10, 10)...), promptSeries("job=a instance=two", later...)})
	mustImportSamples(t, ledger, request)
	if coverage := *usageBetween(t, ledger, 30, 90).Coverage; coverage != 0 {
		t.Errorf("the coverage is %v", coverage)
	}
}

func TestImportPrometheusBeginsARunAtEachRestartOfALoneReplica(t *testing.T) {
	ledger, request := newSampleImport(t, queryAPI{promptSeries("job=a instance=one", slices.Concat(risingBy(10, 20), risingBy(10, 20))...)})
	mustImportSamples(t, ledger, request)
	report, err := query.Runs(t.Context(), ledger.DB, query.Request{Now: ledger.Now()})
	if err != nil || len(report.Rows) != 2 {
		t.Errorf("got %+v, %v", report, err)
	}
}

func TestImportPrometheusKeepsApartFromOtherHistory(t *testing.T) {
	ledger, request := newSampleImport(t, queryAPI{promptSeries("job=brain instance=one", risingBy(10, 60)...)})
	lines := jsonLines(-20, 100, -10, 107)
	if _, err := importTexts(t, ledger, recorder.ImportOptions{}, lines); err != nil {
		t.Fatal(err)
	}
	_, err := ledger.ImportPrometheus(t.Context(), request)
	wantErrorWith(t, err, "has a history from JSON Lines")
	wantImportedPrompt(t, ledger, "brain", 7)

	later := request
	later.Replace = true
	later.Since = minuteOfScrapes(30)
	forgetBefore(t, ledger, "brain", later.Since)
	mustImportSamples(t, ledger, later)
	wantImportedPrompt(t, ledger, "brain", 290)
	_, err = importTexts(t, ledger, recorder.ImportOptions{}, lines)
	wantErrorWith(t, err, "has a history from Prometheus")

	wantWarning := func(request recorder.PrometheusImport, want string) {
		t.Helper()
		if warnings := mustImportSamples(t, ledger, request).Warnings; len(warnings) != 1 || !strings.Contains(warnings[0], want) {
			t.Errorf("got the warnings %q, want one with %q", warnings, want)
		}
		wantImportedPrompt(t, ledger, "brain", 290)
	}
	wantWarning(request, "run it again with --replace")
	request.Since = later.Since
	request.Match = `{cluster="b"}`
	wantWarning(request, "give them their own --prefix")
}

func TestImportPrometheusBooksLateTokensAfterAClosedMonth(t *testing.T) {
	ledger, request := newSampleImport(t, queryAPI{promptSeries("job=brain instance=one", risingBy(10, 60)...)})
	request.Until = minuteOfScrapes(20)
	mustImportSamples(t, ledger, request)
	closeUntil(t, ledger, 40)

	first := request
	first.Prefix = "again/"
	_, err := ledger.ImportPrometheus(t.Context(), first)
	wantErrorWith(t, err, "close --reopen 2025-10")

	// The store would refuse any of these that changed the month.
	for _, untilMinute := range []int{30, 30, 35, 60, 60} {
		request.Until = minuteOfScrapes(untilMinute)
		mustImportSamples(t, ledger, request)
	}
	wantImportedPrompt(t, ledger, "brain", 590)
	if sums := storedSums(t, ledger, "brain"); sums.Get(store.EstimatedTokens) < 200 {
		t.Errorf("%d tokens are estimated, want at least the 200 late ones", sums.Get(store.EstimatedTokens))
	}
}

func TestImportPrometheusStopsAtTheFirstLiveReading(t *testing.T) {
	ledger, request := newSampleImport(t, queryAPI{promptSeries("job=brain instance=one", risingBy(10, 60)...)})
	live := ledger
	for minute, prompt := range []int{1320, 1330} {
		live.Now = func() time.Time { return minuteOfScrapes(33 + minute) }
		scrape := fmt.Sprintf("vllm:prompt_tokens_total{model_name=\"m\"} %d\n", prompt)
		if _, err := live.Record(t.Context(), recorder.Target{Name: "brain", Saved: []byte(scrape)}); err != nil {
			t.Fatal(err)
		}
	}
	if got := mustImportSamples(t, ledger, request).Targets[0]; got.Taken != 6 || got.Live != 6 {
		t.Errorf("got %+v", got)
	}
	wantImportedPrompt(t, ledger, "brain", 290+10)
}

func TestImportPrometheusAsksThanosForItsScrapersApart(t *testing.T) {
	// The counters rise by 60 a minute, and the server restarts once.
	scrapedBy := func(labels string, delaySeconds int) queryAPI {
		labels = "job=a instance=one " + labels
		values := slices.Concat(risingBy(60, 20), risingBy(60, 10))
		for i := range values {
			values[i] += delaySeconds
		}
		api := queryAPI{
			promptSeries(labels, values...), scraped("vllm:generation_tokens_total", "model_name=m "+labels, values...),
			scraped("up", labels, slices.Repeat([]int{1}, 30)...),
		}
		for i := range api {
			api[i].delaySeconds = delaySeconds
		}
		return api
	}
	ledger, request := newSampleImport(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		api := slices.Concat(scrapedBy("replica=x", 0), scrapedBy("replica=y", 20))
		if r.FormValue("dedup") != "false" {
			api = slices.Concat(scrapedBy("", 0)[:1], scrapedBy("", 20)[1:])
		}
		api.ServeHTTP(w, r)
	}))
	mustImportSamples(t, ledger, request)
	sums := storedSums(t, ledger, "a")
	const want = 1160 + 1560
	if sums.Get(store.UncachedTokens) != want || sums.Get(store.GenerationTokens) != want || sums.Get(store.Restarts) != 1 {
		t.Errorf("got %d prompt and %d generated tokens, and %d restarts",
			sums.Get(store.UncachedTokens), sums.Get(store.GenerationTokens), sums.Get(store.Restarts))
	}
}
