package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"
)

// clients send chat requests to a real server, and add up what the finished ones were told and saw.
type clients struct {
	t   *testing.T
	url string

	mu     sync.Mutex
	usage  counts
	cached int64
	// decode is the time from each reply's first token to its last.
	decode time.Duration
}

// chat streams a reply. It hangs up after cancelAfter chunks of text, unless that is 0.
func (c *clients) chat(ctx context.Context, prompt string, maxTokens, cancelAfter int) error {
	content, _ := json.Marshal(prompt)
	body := fmt.Sprintf(`{"model":"stub","messages":[{"role":"user","content":%s}],"max_tokens":%d,"ignore_eos":true,
		"stream":true,"stream_options":{"include_usage":true}}`, content, maxTokens)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url+"/v1/chat/completions", strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Close = true // a kept connection would outlive a restart
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var first time.Time
	var chunks int
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		chunk := gjson.Parse(strings.TrimPrefix(lines.Text(), "data: "))
		if usage := chunk.Get("usage"); usage.IsObject() {
			c.finish(usage, time.Since(first))
			return nil
		}
		if chunk.Get("choices.0.delta.content").Str == "" {
			continue
		}
		chunks++
		if chunks == 1 {
			first = time.Now()
		}
		if chunks == cancelAfter {
			return nil
		}
	}
	return fmt.Errorf("%s, and the stream had no usage", response.Status)
}

func (c *clients) finish(usage gjson.Result, decode time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.usage.Prompt += usage.Get("prompt_tokens").Int()
	c.usage.Generation += usage.Get("completion_tokens").Int()
	c.usage.Requests++
	c.cached += usage.Get("prompt_tokens_details.cached_tokens").Int()
	c.decode += decode
}

// atOnce sends so many requests side by side, and waits for them. request gives the arguments of [clients.chat].
func (c *clients) atOnce(count int, request func(i int) (prompt string, maxTokens, cancelAfter int)) {
	var group sync.WaitGroup
	for i := range count {
		group.Go(func() {
			prompt, maxTokens, cancelAfter := request(i)
			if err := c.chat(c.t.Context(), prompt, maxTokens, cancelAfter); err != nil {
				c.t.Error(err)
			}
		})
	}
	group.Wait()
}

// decodeSpeed returns the tokens a second that the finished requests saw.
func (c *clients) decodeSpeed() float64 { return float64(c.usage.Generation) / c.decode.Seconds() }

// queryJSON returns a report over all time.
func (s *sandbox) queryJSON(report string) gjson.Result {
	s.t.Helper()
	return gjson.Parse(s.run("query", report, "--since", "all", "--format", "json"))
}

// tickEveryFiveMinutes records brain so many times on a clock that runs ahead, and leaves the clock at the last.
func (s *sandbox) tickEveryFiveMinutes(ticks int, timeout string) (warnings string) {
	s.t.Helper()
	for range ticks {
		s.ahead += 5 * time.Minute
		s.env = append(s.env, "TOKREC_TEST_NOW="+time.Now().Add(s.ahead).Format(time.RFC3339))
		warnings += s.try("record", "--quiet", "--timeout", timeout, "brain").stderr
	}
	return warnings
}

// wantIncidents checks the kinds of all incidents.
func (s *sandbox) wantIncidents(want string) {
	s.t.Helper()
	if rows := s.queryJSON("incidents").Get("rows"); rows.Get("#.kind").Raw != want {
		s.t.Errorf("the incidents are %s, want %s", rows, want)
	}
}

func wantWithin(t *testing.T, what string, got, want, share float64) {
	t.Helper()
	t.Logf("%s is %.1f, for %.1f", what, got, want)
	if !(math.Abs(got-want) <= share*want) {
		t.Errorf("%s is %.1f, want within %.0f%% of %.1f", what, got, 100*share, want)
	}
}
