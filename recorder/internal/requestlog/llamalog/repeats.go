package llamalog

import (
	"time"

	"github.com/tokrec/tokrec/recorder/internal/requestlog"
)

// Lines can be read twice: a log is trimmed, edited or joined to another, or `docker logs`
// writes all of it again. They are known by the last requests counted, or by their tasks' numbers.

// requestMark is enough of a request to know it again. Task numbers alone begin
// again with each process, but hardly another request has taken the same microseconds too.
type requestMark struct {
	ID     int64         `json:"id"`
	Tokens int64         `json:"tokens"`
	Took   time.Duration `json:"took_ns,omitempty"`
}

// repeats is what a read looks for.
type repeats struct {
	// lastCounted and beforeLastCounted are the last two requests of the reads before.
	lastCounted, beforeLastCounted requestMark
	// isFromStart says that the log is being read again, and hasResumed that lastCounted was in it.
	isFromStart, hasResumed bool
}

// taskIDs are the numbers that a process has used. It uses each only once.
type taskIDs struct {
	// Next is above that of every task so far, and NextWhenIdle the same at the last read that left no task open.
	Next         int64 `json:"next,omitempty"`
	NextWhenIdle int64 `json:"next_when_idle,omitempty"`
	// firstUnused is NextWhenIdle as it was a read earlier. Tasks begin slightly out of order, but not by a whole tick.
	firstUnused int64
}

// BeginRead prepares a parser with a stored state for the next read.
func (p *Parser) BeginRead() {
	p.repeats = repeats{lastCounted: p.Last, beforeLastCounted: p.BeforeLast}
	for _, process := range p.Processes {
		for i := range process.Tasks {
			process.Tasks[i].wasOpen = true
		}
		process.IDs.firstUnused = process.IDs.NextWhenIdle
		if len(process.Tasks) == 0 {
			process.IDs.NextWhenIdle = process.IDs.Next
		}
	}
}

// ExpectRepeats says that the log is read from its start again, because it was replaced.
func (p *Parser) ExpectRepeats() {
	p.isFromStart = true
	p.MayHaveRestarted()
}

// HasResumed reports whether the last request that was counted has been found again, so that no line is missing.
func (p *Parser) HasResumed() bool { return p.hasResumed }

// MayHaveRestarted says that the line of a start may be missing, so that low task numbers prove nothing.
func (s *State) MayHaveRestarted() {
	for _, process := range s.Processes {
		process.IDs = taskIDs{}
	}
}

// noteRelease remembers a request. If that is the last one counted, all that this read has found up to there is left out.
func (p *Parser) noteRelease(mark requestMark) {
	// Where no repeat is expected it takes two, since a health check after each load of a model can look the same.
	// Ollama's tasks are numbered anew too often even for that.
	isRepeatedPair := p.Last == p.beforeLastCounted && p.Last.Took+mark.Took > 0 && p.Ollama == nil
	if mark == p.lastCounted && mark.Tokens > 0 && (p.isFromStart && !p.hasResumed || isRepeatedPair) {
		p.hasResumed = true
		p.Tally = requestlog.Tally{}
		p.Suppressed = false
	}
	p.BeforeLast = p.Last
	p.Last = mark
}

// leavesOut notes a line of a task that its process has long passed, and reports whether to skip
// it. Counters, where there are any, tell better: the line of a restart may have been lost.
func (p *Parser) leavesOut(process *process, key taskKey) bool {
	isOld := key.ID < process.IDs.firstUnused && p.Ollama == nil
	p.Tally.Rewound = p.Tally.Rewound || isOld
	return isOld && p.LacksCounters
}
