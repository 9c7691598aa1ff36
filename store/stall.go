package store

// Stall is a run of attempts that all showed one process with the same sign of a hang.
type Stall struct {
	Sign StallSign `json:"sign"`
	// Address is the one that was asked. Source and Model are empty where the target has only one.
	Address string `json:"address,omitempty"`
	Source  string `json:"source,omitempty"`
	Model   string `json:"model,omitempty"`
	// FromMs and UntilMs are the first and last of those attempts.
	FromMs  int64 `json:"from_ms"`
	UntilMs int64 `json:"until_ms"`
	// Work is a sum of the counters that rise while the process works.
	Work int64 `json:"work,omitempty"`
	// The gauges of the last reading.
	Running            int64 `json:"running,omitempty"`
	Waiting            int64 `json:"waiting,omitempty"`
	KVCacheBasisPoints int64 `json:"kv_cache_basis_points,omitempty"`
}

// StallSign is what the attempts of a [Stall] showed.
type StallSign string

// The signs.
const (
	// NoProgress is requests that run or wait.
	NoProgress StallSign = "no_progress"
	// NoProgressOrIdle is the same from gauges that can stay above 0 on an idle server.
	NoProgressOrIdle StallSign = "no_progress_or_idle"
	// Silent is a server that accepts connections and answers nothing.
	Silent StallSign = "silent"
	// EngineDead is a server that says that its engine has died.
	EngineDead StallSign = "engine_dead"
)
