package observed

// Hints are what one try at an address tells the next about how to ask it.
// Stitching keeps them and does not look inside. The zero value is always safe:
// it costs a few more requests, and wakes nothing.
type Hints struct {
	// Engine answered the last try. It is empty if that try failed.
	Engine string `json:"engine,omitempty"`
	// MetricsPath is where the metrics were found, if not at /metrics.
	MetricsPath string `json:"metrics_path,omitempty"`
	// NamePath is the endpoint that has been giving the model's name. Another
	// might spell it differently, which would look like a new process.
	NamePath string `json:"name_path,omitempty"`
	// Silent says that the server accepted connections and answered nothing.
	Silent bool `json:"silent,omitempty"`
	// Run saves asking the same process again what it runs.
	Run RunHint `json:"run,omitzero"`
	// Sleepers are the llama.cpp processes that are new enough to be read while asleep.
	Sleepers []SleepHint `json:"sleepers,omitempty"`
}

// RunHint is what a process said of itself, and how to recognise that process.
type RunHint struct {
	Version   string `json:"version,omitempty"`
	ModelFile string `json:"model_file,omitempty"`
	// Retries is how many more ticks ask again, because a request failed.
	Retries  int      `json:"retries,omitempty"`
	Identity Identity `json:"identity,omitzero"`
	// CounterSum adds up the counters that detect resets. It falls at a restart.
	CounterSum int64 `json:"counter_sum,omitempty"`
}

// SleepHint says whether a llama.cpp process may be read while it sleeps.
type SleepHint struct {
	// Model is its name behind a router, and otherwise empty.
	Model string `json:"model,omitempty"`
	// Build is from /props, which a sleeping process answers. It shows whether an older build has taken its place.
	Build    string   `json:"build,omitempty"`
	Identity Identity `json:"identity,omitzero"`
	// Woken says that a reading woke this process, so that it is now left to sleep.
	Woken bool `json:"woken,omitempty"`
}
