package llamalog

import (
	"cmp"
	"slices"

	"github.com/tokrec/tokrec/recorder/internal/requestlog"
)

// maxTasks bounds the open requests of a process, and its slots. The oldest is forgotten first.
const maxTasks = 1024

// process is one llama-server and its open requests. In Ollama's log it stands
// for all the llama-servers, whose lines cannot be told apart.
type process struct {
	Port  int64  `json:"port,omitempty"`
	Model string `json:"model,omitempty"`
	// LoadingFile becomes ModelFile when a process starts to serve.
	LoadingFile string `json:"loading_file,omitempty"`
	ModelFile   string `json:"model_file,omitempty"`
	Tasks       []task `json:"tasks,omitempty"`
	// Header names the task to which timing lines without a header belong.
	Header    taskKey `json:"header,omitzero"`
	HasHeader bool    `json:"has_header,omitempty"`
	// SlotTokens are the tokens that each slot held at its last release.
	SlotTokens []int64 `json:"slot_tokens,omitempty"`
	IDs        taskIDs `json:"ids,omitzero"`
}

type taskKey struct {
	Slot int64 `json:"slot"`
	ID   int64 `json:"id"`
}

func isTimingMessage(message []byte) bool {
	return hasPrefix(message, "prompt eval time") || hasPrefix(message, "eval time") || hasPrefix(message, "draft acceptance")
}

// parseTaskMessage parses a message about one task.
func (p *Parser) parseTaskMessage(process *process, key taskKey, message []byte) {
	if len(message) == 0 { // the header of the timings
		process.Header = key
		process.HasHeader = true
	}
	if p.leavesOut(process, key) {
		return
	}
	switch {
	case hasPrefix(message, "processing task"):
		p.launch(process, key, contains(message, "is_child = 1"))
	case hasPrefix(message, "new prompt"), hasPrefix(message, "input truncated"):
		size, ok := numberAfter(message, "task.n_tokens = ")
		if !ok {
			size, _ = numberAfter(message, "n_prompt_tokens = ")
		}
		p.openTask(process, key, func(t *task) bool { return t.PromptTokens == 0 }).PromptTokens = size
	case len(message) == 0:
		p.openTask(process, key, func(t *task) bool { return !t.Generates }).Generates = true
	case hasPrefix(message, "prompt eval time"):
		p.notePrefill(process, key, message)
	case hasPrefix(message, "eval time"), hasPrefix(message, "generation eval time"):
		p.noteDecode(process, key, message)
	case hasPrefix(message, "stop processing"):
		size, ok := numberAfter(message, "n_tokens = ")
		timingsMayFollow := !ok
		if !ok {
			size, _ = numberAfter(message, "n_past = ")
		}
		if t := process.find(key, (*task).hasEnded); t != nil && contains(message, "truncated = 1") {
			t.OverContext = true
		}
		p.release(process, key, size, timingsMayFollow)
	default:
		t := process.find(key, func(t *task) bool { return !t.Started })
		if t == nil || !t.noteProgress(message) {
			return
		}
	}
	p.RequestLines++
}

func (p *Parser) launch(process *process, key taskKey, isChild bool) {
	p.finishReleased(process)
	if p.Ollama == nil {
		p.dropFromSlot(process, key)
	}
	process.IDs.Next = max(process.IDs.Next, key.ID+1)
	t := p.addTask(process, key)
	t.Continuation = isChild
	t.Child = isChild
}

// dropFromSlot removes the task in a slot that another now takes, since its last lines were lost.
// The counters will show its tokens. Without them, it is counted as far as it is known.
func (p *Parser) dropFromSlot(process *process, next taskKey) {
	at := slices.IndexFunc(process.Tasks, func(t task) bool { return t.Slot == next.Slot })
	if at < 0 {
		return
	}
	if p.LacksCounters && process.Tasks[at].taskKey != next {
		p.report(process, &process.Tasks[at])
	}
	process.Tasks = slices.Delete(process.Tasks, at, at+1)
}

func (p *Parser) addTask(process *process, key taskKey) *task {
	if len(process.Tasks) >= maxTasks {
		process.Tasks = slices.Delete(process.Tasks, 0, 1)
	}
	added := task{taskKey: key, firstLine: p.lines}
	if p.Ollama != nil {
		added.Model = p.Ollama.soleModel()
		added.OverContext = p.Ollama.CutsPrompt
		p.Ollama.CutsPrompt = false
		p.Ollama.noteTask()
	}
	process.Tasks = append(process.Tasks, added)
	return &process.Tasks[len(process.Tasks)-1]
}

// find returns the open task with a key, or nil. Ollama's llama-servers can use
// the same key at once, and then the one that fits is chosen.
func (process *process) find(key taskKey, fits func(*task) bool) (found *task) {
	for i := range process.Tasks {
		t := &process.Tasks[i]
		if t.taskKey != key {
			continue
		}
		if fits(t) {
			return t
		}
		if found == nil {
			found = t
		}
	}
	return found
}

// openTask is find, but adds a task whose launch was not seen.
func (p *Parser) openTask(process *process, key taskKey, fits func(*task) bool) *task {
	if t := process.find(key, fits); t != nil {
		return t
	}
	t := p.addTask(process, key)
	t.PromptCounted = p.EarlierPromptsCounted
	return t
}

func (p *Parser) notePrefill(process *process, key taskKey, message []byte) {
	prefill := parseTiming(message)
	t := p.openTask(process, key, func(t *task) bool {
		return !t.Prefill.Known && t.PromptTokens-t.CacheHit == prefill.Tokens
	})
	t.Prefill = prefill
	t.Generates = true
}

func (p *Parser) noteDecode(process *process, key taskKey, message []byte) {
	t := p.openTask(process, key, func(t *task) bool { return t.Prefill.Known && !t.Decode.Known })
	t.Decode = parseTiming(message)
	t.Generates = true
	if t.Released {
		p.finishReleased(process)
	}
}

// release handles the line that frees a slot. Builds that word it with n_past
// may print the timings just after it, so the task then stays open for them.
func (p *Parser) release(process *process, key taskKey, slotTokens int64, timingsMayFollow bool) {
	p.finishReleased(process)
	unchanged := process.swapSlotTokens(key.Slot, slotTokens) == slotTokens
	t := process.find(key, (*task).hasEnded)
	if t == nil {
		return // nothing says what this was
	}
	t.Released = true
	t.SlotTokens = slotTokens
	// A task that is cancelled before its turn releases the slot as the last one left it.
	t.Started = t.Started || t.Outcome == requestlog.Cancelled && t.PromptTokens == 0 && !unchanged && p.Ollama == nil
	if !timingsMayFollow || t.Decode.Known || t.Outcome != requestlog.Finished {
		p.finishReleased(process)
	}
}

func (process *process) swapSlotTokens(slot, tokens int64) (before int64) {
	if slot >= maxTasks {
		return 0
	}
	for int64(len(process.SlotTokens)) <= slot {
		process.SlotTokens = append(process.SlotTokens, 0)
	}
	before = process.SlotTokens[slot]
	process.SlotTokens[slot] = tokens
	return before
}

// finishReleased counts and removes the task that has been released, if there is one.
func (p *Parser) finishReleased(process *process) {
	for i := range process.Tasks {
		if process.Tasks[i].Released {
			p.report(process, &process.Tasks[i])
			process.Tasks = slices.Delete(process.Tasks, i, i+1)
			process.HasHeader = false
			return
		}
	}
}

// reportOpen counts the open requests of processes that have ended. One that has
// no timings is kept, so that if it was alive after all, only its output is added.
func (p *Parser) reportOpen(hasEnded func(*process) bool) {
	for _, process := range p.Processes {
		if !hasEnded(process) {
			continue
		}
		p.finishReleased(process)
		for i := range process.Tasks {
			t := &process.Tasks[i]
			p.report(process, t)
			t.Continuation = true
		}
		process.Tasks = slices.DeleteFunc(process.Tasks, func(t task) bool { return t.Decode.Known })
	}
}

func (p *Parser) report(process *process, t *task) {
	if t.Continuation && !t.Released && !t.Decode.Known {
		return
	}
	request := t.request(p.Ollama == nil && !p.LacksCounters)
	request.Model = process.Model
	switch {
	case p.Ollama != nil:
		request.Model = cmp.Or(t.Model, requestlog.Several)
		p.Ollama.noteEnd(t, &request)
	case process.Port == 0:
		request.ModelFile = process.ModelFile
	}
	// A request that never ended belongs to the last time before its server's end.
	p.add(request, p.timedLine >= t.firstLine || !t.Released)
	if t.Released {
		p.noteRelease(requestMark{t.ID, t.SlotTokens, t.Prefill.Time + t.Decode.Time})
	}
}

// cancel marks a task whose client has left. An error is followed by such a line too, and wins.
func (process *process) cancel(id int64) {
	t := process.findByID(id)
	if t != nil && t.Outcome == requestlog.Finished {
		t.Outcome = requestlog.Cancelled
	}
}

// fail marks a task that ended with an error. Most errors refuse a prompt before
// any work is done; those named here come from a batch that was being computed.
func (process *process) fail(id int64, reason []byte) {
	t := process.findByID(id)
	if t == nil {
		return
	}
	t.Outcome = requestlog.Failed
	t.OverContext = contains(reason, "ontext size") // "exceeds the available context size", "Context size has been exceeded"
	for _, whileComputing := range []string{"Context size has been exceeded", "Compute error", "Invalid input batch"} {
		t.Started = t.Started || hasPrefix(reason, whileComputing)
	}
}

func (process *process) findByID(id int64) *task {
	for i := range process.Tasks {
		if t := &process.Tasks[i]; t.ID == id && !t.Decode.Known {
			return t
		}
	}
	return nil
}
