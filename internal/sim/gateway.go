package sim

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"time"
)

// Use is some tokens that a user has had of the server at an address.
type Use struct {
	User, Team, URL, Model string
	Prompt, Generation     int64
}

// Gateway is a simulated LiteLLM, which shows only its metrics. It is safe for concurrent use.
type Gateway struct {
	// FullSize pads the metrics with a real gateway's 57 kB of buckets for each user and server.
	FullSize bool

	mu      sync.Mutex
	started time.Time
	totals  []Use
}

// Restart begins a new process, whose counters are gone.
func (g *Gateway) Restart(at time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.started = at
	g.totals = nil
}

// Add counts a use.
func (g *Gateway) Add(use Use) {
	g.mu.Lock()
	defer g.mu.Unlock()
	at := slices.IndexFunc(g.totals, func(total Use) bool { return total.User == use.User && total.URL == use.URL })
	if at < 0 {
		g.totals = append(g.totals, use)
		return
	}
	g.totals[at].Prompt += use.Prompt
	g.totals[at].Generation += use.Generation
}

// Metrics returns the page of metrics.
func (g *Gateway) Metrics() []byte {
	g.mu.Lock()
	defer g.mu.Unlock()
	var page bytes.Buffer
	fmt.Fprintf(&page, "process_start_time_seconds %d\nlitellm_in_flight_requests 1.0\n", g.started.Unix())
	for _, total := range g.totals {
		labels := fmt.Sprintf(`api_key_alias=%q,end_user="None",hashed_api_key="%064x",model=%q,model_id=%q,team="None",team_alias=%q,user=%[1]q,user_email=%[6]q`,
			total.User, len(total.User), total.Model, total.URL, total.Team, total.User+"@lab.example")
		fmt.Fprintf(&page, "litellm_input_tokens_metric_total{%s} %d.0\n", labels, total.Prompt)
		fmt.Fprintf(&page, "litellm_output_tokens_metric_total{%s} %d.0\n", labels, total.Generation)
		fmt.Fprintf(&page, "litellm_deployment_state{api_base=%q,model_id=%q} 0.0\n", total.URL+"/v1", total.URL)
		for end := page.Len() + 56_000; g.FullSize && page.Len() < end; {
			fmt.Fprintf(&page, "litellm_request_total_latency_metric_bucket{%s,le=\"%d\"} 1.0\n", labels, end-page.Len())
		}
	}
	return page.Bytes()
}

// Crowd is seeded users, of whom only some are active on a day, and a few are far busier than the rest.
type Crowd struct {
	// Users have only a User and a Team.
	Users []Use
	// Active is how many of them are on a day.
	Active int
	rng    *rand.Rand
	today  []Use
}

// NewCrowd returns so many numbered users, in teams of ten.
func NewCrowd(users, active int, seed uint64) *Crowd {
	c := &Crowd{Active: active, rng: newRand(seed)}
	for i := range users {
		c.Users = append(c.Users, Use{User: "user" + strconv.Itoa(i), Team: "team" + strconv.Itoa(i/10)})
	}
	return c
}

// NextDay chooses who is active from now on.
func (c *Crowd) NextDay() {
	chosen := c.rng.Perm(len(c.Users))[:c.Active]
	slices.Sort(chosen)
	c.today = nil
	for _, i := range chosen {
		c.today = append(c.today, c.Users[i])
	}
}

// Share divides about 97% of what a server has served among the active users. The rest went to it directly.
func (c *Crowd) Share(url, model string, served Counters) (uses []Use) {
	sizes := make([]float64, len(c.today))
	var total float64
	for i := range sizes {
		sizes[i] = logNormal(c.rng, 1) / float64(i+1)
		total += sizes[i]
	}
	for i, use := range c.today {
		share := 0.97 * sizes[i] / total
		use.URL = url
		use.Model = model
		use.Prompt = int64(share * float64(served.Prompt))
		use.Generation = int64(share * float64(served.Generation))
		uses = append(uses, use)
	}
	return uses
}
