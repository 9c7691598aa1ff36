//go:build unix

package main

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/internal/sim"
)

func useEngine(engine sim.Engine) func(*lab) {
	return func(l *lab) { l.add("brain", sim.Config{Engine: engine}) }
}

func useBilling(config string) func(*lab) { return func(l *lab) { l.billing = config } }

func stopTicks(l *lab)   { l.isStopped = true }
func resumeTicks(l *lab) { l.isStopped = false }
func stopBrain(l *lab)   { l.servers["brain"].Stop() }
func startBrain(l *lab)  { l.must(l.servers["brain"].Start()) }

// readBrainDirectly gives the target brain its server's own address, and no other key.
func readBrainDirectly(l *lab) {
	l.targets["brain"] = fmt.Sprintf("url = %q\n", l.servers["brain"].URL)
}

// addReplica starts a second server, which is no target of its own, and lists both as brain's.
func addReplica(l *lab) {
	replica := l.add("replica", sim.Config{Engine: sim.VLLM})
	delete(l.targets, "replica")
	l.targets["brain"] = fmt.Sprintf("urls = [%q, %q]\n", l.servers["brain"].URL, replica.URL)
}

// listBrainInFile writes a file that lists brain's address, and returns the key that names it.
func listBrainInFile(l *lab) string {
	address := strings.TrimPrefix(l.servers["brain"].URL, "http://")
	return fmt.Sprintf("file_sd = %q\n", l.write("replicas.json", fmt.Sprintf(`[{"targets": [%q]}]`, address)))
}

// useOllama makes brain an Ollama with one model loaded.
func useOllama(l *lab) {
	l.front(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/api/version":
			fmt.Fprint(w, `{"version": "0.33.0"}`)
		case "/api/ps":
			fmt.Fprint(w, `{"models": [{"name": "m", "model": "m"}]}`)
		default:
			http.NotFound(w, r)
		}
	})
}

// breakAndRestart makes brain unreadable for a tick and then restarts it, so that it may have served unseen.
func breakAndRestart(l *lab) {
	if l.tickCount == 3 {
		l.servers["brain"].FailNext(sim.Fault500)
	}
	if l.tickCount == 4 {
		l.must(l.servers["brain"].Restart())
	}
}

// killDuringProbe leaves the database as it was in mid-probe, as a killed tick does.
func killDuringProbe(l *lab) {
	var left atomic.Value
	l.front(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			content, _ := os.ReadFile(l.db)
			left.Store(content)
		}
		l.servers["brain"].ServeHTTP(w, r)
	})
	l.tokrec("record", "--probe")
	l.must(os.WriteFile(l.db, left.Load().([]byte), 0o600))
}

func countingScenarios() map[problem.Kind]scenario {
	return map[problem.Kind]scenario{
		problem.SeveralProcesses: {
			words: "several processes answer at",
			prepare: func(l *lab) {
				l.clock.Advance(-time.Minute)
				other := l.add("other", sim.Config{Engine: sim.VLLM})
				l.clock.Advance(time.Minute)
				delete(l.targets, "other")
				servers := []*sim.Listener{l.servers["brain"], other}
				var requests atomic.Int64
				l.front(func(w http.ResponseWriter, r *http.Request) {
					if r.URL.Path == "/metrics" {
						requests.Add(1)
					}
					servers[requests.Load()%2].ServeHTTP(w, r)
				})
			},
			end: func(l *lab) {
				readBrainDirectly(l)
				l.ticks(24)
			},
			hasOtherStop: true,
		},
		problem.NoTokenCounters: {
			words: "its token counts only in its log", prepare: useOllama, end: readBrainDirectly,
		},
		problem.CountedTwice: {
			words: "counted twice",
			prepare: func(l *lab) {
				l.add("brain", sim.Config{Engine: sim.SGLang}).Serve(sim.Request{Prompt: 500_000, Generation: 5000})
			},
			begin: func(l *lab) {
				server := l.servers["brain"]
				l.front(server.ServeHTTP)
				l.targets["brain"] = fmt.Sprintf("urls = [%q, %s]\n", server.URL, strings.TrimSpace(strings.TrimPrefix(l.targets["brain"], "url = ")))
			},
			end: readBrainDirectly,
		},
		problem.CountedElsewhere: {
			words: "counted only there",
			begin: func(l *lab) { l.targets["pool"] = listBrainInFile(l) },
			end: func(l *lab) {
				delete(l.targets, "pool")
				l.tokrec("db", "retire", "pool")
			},
			hasOtherStop: true,
		},
		problem.StaleList: {
			words:   "cannot be listed",
			prepare: func(l *lab) { l.targets["brain"] = listBrainInFile(l) },
			begin:   func(l *lab) { l.write("replicas.json", `[{"targ`) },
			end:     func(l *lab) { listBrainInFile(l) },
		},
		problem.Switched: {
			words: "another server answered",
			prepare: func(l *lab) {
				l.clock.Advance(-time.Hour)
				l.add("older", sim.Config{Engine: sim.VLLM}).Serve(sim.Request{Prompt: 50_000, Generation: 5000})
				l.clock.Advance(time.Hour)
				delete(l.targets, "older")
			},
			begin: func(l *lab) { l.targets["brain"] = fmt.Sprintf("url = %q\n", l.servers["older"].URL) },
			end:   func(l *lab) { l.tokrec("db", "accept", "--target", "brain", "--since", "all", "--yes") },
		},
		problem.Unusual: {
			words:   "its counters jumped",
			prepare: func(l *lab) { l.add("brain", sim.Config{Engine: sim.SGLang}) },
			begin:   func(l *lab) { l.servers["brain"].Serve(sim.Request{Prompt: 900_000_000, Generation: 5000}) },
			end:     func(l *lab) { l.tokrec("db", "void", "--target", "brain", "--since", "all", "--yes") },
		},
		problem.ProbeCounted: {words: "killed during a probe", begin: killDuringProbe},
		problem.LateTokens: {
			words: "tokens of a closed month",
			begin: stopTicks,
			after: func(l *lab) {
				l.tokrec("close", "2025-11", "--force")
				l.write("late.txt", metricsOf(l.servers["brain"]))
				l.mailed += l.try("record", "--quiet", "--at", "2025-11-30T23:50:00Z", "brain=@late.txt").stderr
				l.printed += l.mailed
			},
			end: resumeTicks,
		},
	}
}

func metricsOf(server *sim.Listener) string {
	response, err := http.Get(server.URL + "/metrics")
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return string(body)
}

func logScenarios() map[problem.Kind]scenario {
	useLog := func(l *lab) { l.addLogged() }
	hideLog := func(l *lab) { l.must(os.Rename(filepath.Join(l.dir, "logs"), filepath.Join(l.dir, "away"))) }
	restoreLog := func(l *lab) { l.must(os.Rename(filepath.Join(l.dir, "away"), filepath.Join(l.dir, "logs"))) }
	return map[problem.Kind]scenario{
		problem.NeedsLog:         {words: "with no log", prepare: useEngine(sim.LlamaCppOld), end: useLog},
		problem.LogNotUnderstood: {words: "no such folder", prepare: useLog, begin: hideLog, end: restoreLog},
		problem.LogUnread: {
			words: "no such folder", prepare: useLog, end: restoreLog,
			after: func(l *lab) {
				hideLog(l)
				l.ticks(1)
			},
		},
		problem.Lost: {
			words: "estimated", prepare: useLog, isStanding: true,
			begin: func(l *lab) {
				l.servers["brain"].Serve(sim.Request{Prompt: 5000, Generation: 500})
				l.must(os.Truncate(filepath.Join(l.dir, "logs", "llama.log"), 0))
			},
		},
		problem.LogIgnored: {
			words: "its log is not read",
			begin: func(l *lab) { l.targets["brain"] += fmt.Sprintf("log = %q\n", l.write("vllm.log", "")) },
			end:   readBrainDirectly,
		},
		problem.LogBehind: {
			words: "could not be read to its end",
			prepare: func(l *lab) {
				journalctl := l.write("bin/journalctl", "#!/bin/sh\nif [ -e slow ]; then exec sleep 600; fi\n")
				l.must(os.Chmod(journalctl, 0o700))
				l.env = append(l.env, "PATH="+filepath.Dir(journalctl)+":"+os.Getenv("PATH"))
				useEngine(sim.LlamaCpp)(l)
				l.targets["brain"] += "log = 'journal:llama'\ntimeout = '5s'\n"
				l.idle = []string{"brain"}
			},
			after: func(l *lab) {
				l.write("slow", "")
				l.ticks(1)
			},
			end: func(l *lab) { l.must(os.Remove(filepath.Join(l.dir, "slow"))) },
		},
		problem.TokenlessRequests: {
			words: "their tokens are unknown",
			prepare: func(l *lab) {
				useOllama(l)
				l.targets["brain"] += fmt.Sprintf("log = %q\n", l.write("ollama.log", ""))
			},
			begin: func(l *lab) {
				l.write("ollama.log", `[GIN] 2025/11/30 - 23:15:05 | 200 | 2.5s | 127.0.0.1 | POST     "/api/chat"`+"\n")
			},
		},
		problem.UsageSourceChanged: {words: "no longer give its log", prepare: useLog, begin: readBrainDirectly},
	}
}

func serverScenarios() map[problem.Kind]scenario {
	return map[problem.Kind]scenario{
		problem.Unreadable: {
			words: "unauthorized: ",
			begin: func(l *lab) {
				l.front(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) })
			},
			end: readBrainDirectly, hasOtherStop: true,
		},
		problem.NoKey: {
			words: "cannot read api_key_file",
			begin: func(l *lab) { l.targets["brain"] += "api_key_file = 'missing.key'\n" },
			end:   readBrainDirectly,
		},
		problem.Hung: {
			words: "with no progress",
			begin: func(l *lab) {
				l.idle = []string{"brain"}
				l.servers["brain"].SetLoad(2, 31, 0.9)
			},
			end: func(l *lab) { l.idle = nil },
		},
		problem.MayBeHung: {
			words: "while idle",
			begin: func(l *lab) {
				l.idle = []string{"brain"}
				server := l.servers["brain"]
				server.SetLoad(2, 0, 0.1)
				l.front(func(w http.ResponseWriter, r *http.Request) {
					page := httptest.NewRecorder()
					server.ServeHTTP(page, r)
					w.WriteHeader(page.Code)
					fmt.Fprint(w, strings.ReplaceAll(page.Body.String(), "kv_cache_usage_perc{", `kv_cache_usage_perc{pid="7",`))
				})
			},
			end: func(l *lab) { l.idle = nil },
		},
		problem.EngineDead: {
			words: "dead engine", end: readBrainDirectly,
			begin: func(l *lab) {
				server := l.servers["brain"]
				l.front(func(w http.ResponseWriter, r *http.Request) {
					if r.URL.Path == "/health" {
						w.WriteHeader(http.StatusInternalServerError)
						return
					}
					server.ServeHTTP(w, r)
				})
			},
		},
		problem.ProbesFailing: {
			words: "probes failed",
			begin: func(l *lab) {
				server := l.servers["brain"]
				l.front(func(w http.ResponseWriter, r *http.Request) {
					if r.Method == http.MethodPost {
						w.WriteHeader(http.StatusBadRequest)
						return
					}
					server.ServeHTTP(w, r)
				})
				l.targets["brain"] += "probe = true\n"
			},
			end: func(l *lab) {
				readBrainDirectly(l)
				l.targets["brain"] += "probe = true\n"
			},
		},
		problem.KeptAwake: {
			words: "idle timer",
			prepare: func(l *lab) {
				l.add("brain", sim.Config{Engine: sim.LlamaCppOld, WokenByMetrics: true})
				l.idle = []string{"brain"}
			},
			during: func(l *lab) { l.servers["brain"].SetAsleep(l.tickCount == 2) },
		},
		problem.FutureTimestamps: {
			words: "in the future",
			after: func(l *lab) {
				l.clock.Advance(48 * time.Hour)
				l.ticks(1)
				l.clock.Advance(-48 * time.Hour)
				l.ticks(2)
			},
			end: func(l *lab) { l.tokrec("db", "rewind") },
		},
		problem.Damaged: {
			words: "records are damaged",
			after: func(l *lab) {
				raw, err := os.ReadFile(l.db)
				l.must(err)
				l.write("sound.db", string(raw))
				l.write("test.db", string(bytes.ReplaceAll(raw, []byte(`"engine":"vllm"`), []byte(`"engine":"vxlm"`))))
			},
			end: func(l *lab) { l.must(os.Rename(filepath.Join(l.dir, "sound.db"), l.db)) }, hasOtherStop: true,
		},
		problem.Renamed: {
			words: "has taken the new name",
			prepare: func(l *lab) {
				targets := l.targets
				l.targets = nil
				l.tokrec("record", l.servers["brain"].URL)
				l.targets = targets
			},
		},
	}
}

func statusScenarios() map[problem.Kind]scenario {
	beIdle := func(l *lab) { l.idle = []string{"brain"} }
	return map[problem.Kind]scenario{
		problem.NotRecording: {words: "recorder: the last tick was", begin: stopTicks, end: resumeTicks, hasOtherStop: true},
		problem.BrokenSchedule: {
			words: "which is gone",
			after: func(l *lab) {
				l.tokrec("cron", "install", "--force", "--config", l.write("gone.toml", "[[target]]\nname = 'brain'\n"+l.targets["brain"]))
				l.must(os.Remove(filepath.Join(l.dir, "gone.toml")))
			},
			end: func(l *lab) { l.tokrec("cron", "install", "--force") },
		},
		problem.NotUp: {
			words: "connection refused", end: startBrain,
			after: func(l *lab) {
				stopBrain(l)
				l.ticks(1)
			},
		},
		problem.Unread: {words: "no reading for", begin: stopBrain, end: startBrain, hasOtherStop: true},
		problem.ReplicaUnread: {
			words: "has not been read for", prepare: addReplica,
			after: func(l *lab) {
				for range 16 {
					l.servers["replica"].FailNext(sim.Fault500)
					l.clock.Advance(time.Hour - labTickGap)
					l.ticks(1)
				}
			},
		},
		problem.SlowFirstToken: {words: "time to first token", limits: []string{"--ttft-p95", "100ms"}, end: beIdle},
		problem.LongQueue: {
			words: "waiting, and the limit", limits: []string{"--waiting", "20"},
			begin: func(l *lab) { l.servers["brain"].SetLoad(2, 31, 0.9) },
			end:   func(l *lab) { l.servers["brain"].SetLoad(0, 0, 0) },
		},
		problem.OverBudget: {words: "the cost is 0.01", limits: []string{"--max-cost", "0.0001"}, end: beIdle},
		problem.BudgetUnknown: {
			words: "because the window has costs in several currencies", limits: []string{"--max-cost", "100", "--since", "40m"},
			after: closeAndChangeCurrency,
		},
		problem.OverTokens: {words: "tokens, and the limit", limits: []string{"--max-tokens", "10"}, end: beIdle},
	}
}

func closeAndChangeCurrency(l *lab) {
	l.tokrec("close", "2025-11")
	l.billing = "currency = 'CHF'\n" + l.billing
}

func reportScenarios() map[problem.Kind]scenario {
	return map[problem.Kind]scenario{
		problem.NoRows: {words: "no data in this window", prepare: func(l *lab) { l.clock.Advance(2 * time.Hour) }},
		problem.OneReading: {
			words: "one reading so far", end: resumeTicks, hasOtherStop: true,
			prepare: func(l *lab) {
				l.ticks(1)
				stopTicks(l)
			},
		},
		problem.NotFinal:   {words: "not final, since", begin: stopTicks, end: resumeTicks},
		problem.Overdue:    {words: "no tick since", begin: stopTicks, end: resumeTicks, hasOtherStop: true},
		problem.Unobserved: {words: "went unobserved", during: breakAndRestart, hasOtherStop: true},
		problem.OpeningBalance: {
			words:   "opening balance",
			prepare: func(l *lab) { l.servers["brain"].Serve(sim.Request{Prompt: 5000, Generation: 500}) },
		},
		problem.Voided: {
			words: "was taken out",
			after: func(l *lab) {
				l.tokrec("db", "void", "--target", "brain", "--since", "2025-11-30 23:20", "--until", "2025-11-30 23:30", "--yes")
			},
		},
		problem.Estimated: {words: "whose time is not known", prepare: func(l *lab) { l.clock.Advance(time.Minute) }},
		problem.ProbesLeftOut: {
			words:   "tokrec's own probes",
			prepare: func(l *lab) { l.targets["brain"] += "probe = true\n" },
			end:     readBrainDirectly,
		},
		problem.Rounded: {
			words: "rounds its counters", prepare: useEngine(sim.LlamaCpp), isStanding: true,
			begin: func(l *lab) { l.servers["brain"].Serve(sim.Request{Prompt: 1_234_567, Generation: 1_234_567}) },
		},
		problem.HiddenRestarts: {words: "one can hide", prepare: useEngine(sim.TGI), isStanding: true},
		problem.Unreported: {
			words: "went unreported", isStanding: true,
			prepare: func(l *lab) { l.add("attic", sim.Config{Engine: sim.LlamaCppOld}) },
		},
	}
}

func billScenarios() map[problem.Kind]scenario {
	const price = "[[price]]\nprompt = 1\ngeneration = 2\n"
	ofConfig := func(words, config string) scenario {
		return scenario{words: words, prepare: useBilling(config), end: useBilling(price)}
	}
	miscounted := countingScenarios()[problem.StaleList]
	miscounted.words = "counted correctly"
	return map[problem.Kind]scenario{
		problem.NoPrices:      ofConfig("there are no prices", ""),
		problem.Unpriced:      ofConfig("no price covers", "[[price]]\nprompt = 1\n"),
		problem.Unowned:       ofConfig("have no owner", price+"[[owner]]\nname = 'a'\ntarget = 'other'\n"),
		problem.RepeatedPrice: ofConfig("more than one [[price]]", price+"[[price]]\nprompt = 5\ngeneration = 5\n"),
		problem.RepeatedOwner: ofConfig("both have", price+"[[owner]]\nname = 'a'\n[[owner]]\nname = 'b'\n"),
		problem.MixedCurrencies: {
			words: "several currencies", after: closeAndChangeCurrency, isStanding: true,
			window: []string{"--since", "2025-11-30", "--until", "2025-12-01T00:10:00Z"},
		},
		problem.CachedUnknown: {
			words: "charged in full", end: useBilling(price),
			prepare: func(l *lab) {
				useEngine(sim.TGI)(l)
				l.billing += "cached = 0.1\n"
			},
		},
		problem.UnknownCost: {
			words: "its tokens are unknown", prepare: useOllama, end: readBrainDirectly,
		},
		problem.LowCoverage: {words: "it is covered", during: breakAndRestart},
		problem.Miscounted:  miscounted,
		problem.Untried:     {words: "no tick has tried it", after: func(l *lab) { l.add("attic", sim.Config{Engine: sim.VLLM}) }},
		problem.GapAcrossEdge: {
			words: "either side of", begin: stopTicks,
			after: func(l *lab) {
				resumeTicks(l)
				l.ticks(1)
			},
		},
	}
}

func userScenarios() map[problem.Kind]scenario {
	const price = "[[price]]\nprompt = 1\ngeneration = 2\n"
	// withWeights has an owner name a user, and imports some rows for 30 November.
	withWeights := func(words string, rows ...string) scenario {
		return scenario{
			words: words, end: useBilling(price),
			prepare: useBilling(price + "[[owner]]\nname = 'lab'\n[[owner]]\nname = 'vision'\nuser = 'alice'\n"),
			after: func(l *lab) {
				if len(rows) > 0 {
					file := "time,user,model,prompt_tokens,generation_tokens\n2025-11-30," + strings.Join(rows, "\n2025-11-30,")
					l.tokrec("import", "--users", l.write("users.csv", file))
				}
			},
		}
	}
	// byUser asks for rows by user, with no owner that depends on them.
	byUser := func(s scenario, window ...string) scenario {
		s.prepare = useBilling(price)
		s.window = append([]string{"--by", "user"}, window...)
		s.isStanding = true
		return s
	}
	return map[problem.Kind]scenario{
		problem.WeightsCut:       byUser(withWeights("counts are estimates", "alice,m,100,10"), "--since", "2025-11-30 23:30", "--until", "2025-12-01"),
		problem.NoWeights:        byUser(withWeights("no gateway shows users"), "--month", "2025-11"),
		problem.Unattributed:     withWeights("are unattributed", "alice,m,100,10"),
		problem.WeightsShrunk:    withWeights("scaled down", "alice,m,100000,10000"),
		problem.WeightsUnmatched: withWeights("which no target served", "alice,m,100000,10000", "alice,cloud,100,10"),
	}
}
