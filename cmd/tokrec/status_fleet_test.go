package main

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tokrec/tokrec/internal/sim"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

// At each tick, each of four services has all new pods, and one of them is down. No socket is opened.
func TestStatusFitsOneScreenAfterAThousandReplicas(t *testing.T) {
	const services, podsPerService, ticks = 4, 25, 10
	box := newSandbox(t)
	clock := sim.NewClock(time.Now().Add(-ticks * 5 * time.Minute))
	network := sim.Network{}
	dns := map[string][]string{}
	fleet := recorder.Recorder{
		DB: store.DB{Path: box.db, Scratch: true}, Now: clock.Now, Transport: network,
		LookupHost: func(_ context.Context, host string) ([]string, error) { return dns[host], nil },
	}
	for tick := range ticks {
		clear(dns)
		clock.Advance(time.Minute)
		var targets []recorder.Target
		for service := range services {
			name := fmt.Sprint("service", service)
			targets = append(targets, recorder.Target{Name: name, Address: "dns+http://" + name + ":8000"})
			for pod := range podsPerService {
				ip := fmt.Sprintf("127.%d.%d.%d", 1+tick, service, 1+pod)
				server := sim.New(sim.Config{Model: "m", Now: clock.Now})
				server.Serve(sim.Request{Prompt: int64(1000 + pod), Generation: 100})
				if pod == 0 {
					server.Stop()
				}
				network[ip+":8000"] = server
				dns[name] = append(dns[name], ip)
			}
		}
		clock.Advance(4 * time.Minute)
		if _, err := fleet.Record(t.Context(), targets...); err != nil {
			t.Fatal(err)
		}
	}

	const screenLines = 24
	status := box.run("status")
	if strings.Count(status, "\n") > screenLines || strings.Count(status, "24/25") != services {
		t.Errorf("status printed:\n%s", status)
	}
}
