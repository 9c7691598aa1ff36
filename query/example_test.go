package query_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/shopspring/decimal"

	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

// Record three saved scrapes of a server, then ask what each day cost.
func Example() {
	folder, err := os.MkdirTemp("", "ledger")
	check(err)
	defer os.RemoveAll(folder)
	ctx := context.Background()
	db := store.DB{Path: filepath.Join(folder, "tokrec.db")}

	start := time.Date(2025, time.March, 3, 0, 0, 0, 0, time.UTC)
	for day, tokens := range []int{50_000, 2_050_000, 2_550_000} {
		scrape := fmt.Appendf(nil, "vllm:prompt_tokens_total{model_name=\"qwen\"} %d\n"+
			"vllm:generation_tokens_total{model_name=\"qwen\"} %d\n", tokens, tokens/10)
		// For a live server, give an Address in place of Saved and SavedAt.
		outcomes, err := recorder.Recorder{DB: db}.Record(ctx, recorder.Target{Name: "brain", Saved: scrape, SavedAt: start.AddDate(0, 0, day)})
		check(err)
		check(outcomes[0].Err)
	}

	report, err := query.Usage(ctx, db, query.Request{
		Since: start, Until: start.AddDate(0, 0, 2), Zone: time.UTC,
		By: []query.Dimension{query.Day, query.Model},
		Billing: query.Billing{Currency: "EUR", Prices: []query.Price{
			{Prompt: new(decimal.RequireFromString("0.20")), Generation: new(decimal.RequireFromString("0.60"))},
		}},
	})
	check(err)
	for _, row := range report.Rows {
		// A nil figure is unknown, which is not zero.
		if row.PromptTokens != nil && row.Cost != nil {
			fmt.Println(row.PeriodStart.Format(time.DateOnly), row.Model, *row.PromptTokens, row.Cost, row.Currency)
		}
	}
	check(report.Write(os.Stdout, query.Markdown, query.Style{}))
	// Output:
	// 2025-03-03 qwen 2000000 0.52 EUR
	// 2025-03-04 qwen 500000 0.13 EUR
	// Usage, Mon 2025-03-03 00:00 to Wed 2025-03-05 00:00 (UTC)
	//
	// | Day | Model | Prompt tokens | Generated tokens | Requests | Cost EUR | Coverage |
	// | --- | --- | ---: | ---: | ---: | ---: | ---: |
	// | Mon 2025-03-03 | qwen | 2,000,000 | 200,000 | 0 | 0.52 | 100% |
	// | Tue 2025-03-04 | qwen | 500,000 | 50,000 | 0 | 0.13 | 100% |
	// | Total |  | 2,500,000 | 250,000 | 0 | 0.65 | 100% |
	//
	// - brain: opening balance, in no window: 50,000 prompt and 5,000 generated tokens.
	// - brain: restarts show only when a counter falls, so one can hide.
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleParseTime() {
	now := time.Date(2026, time.November, 2, 9, 30, 0, 0, time.UTC)
	for _, text := range []string{"90m", "yesterday 22:00", "2026-11-01"} {
		t, err := query.ParseTime(text, now)
		check(err)
		fmt.Println(t.Format(time.RFC3339))
	}
	// Output:
	// 2026-11-02T08:00:00Z
	// 2026-11-01T22:00:00Z
	// 2026-11-01T00:00:00Z
}
