// Package llamalog turns the log of llama-server into request records. It reads
// the log of a single server, of a router with its children, of Ollama, which
// runs llama-server, and of ik_llama.cpp.
//
// Lines are matched by their message, never by the function that is named
// before it, which differs between builds.
package llamalog

import (
	"bytes"
	"slices"
	"time"

	"github.com/tokrec/tokrec/recorder/internal/requestlog"
)

// maxProcesses bounds the state that a log can cause.
const maxProcesses = 256

// Parser reads a log line by line, and adds each request to its tally when the request ends.
type Parser struct {
	State
	Tally requestlog.Tally
	// RequestLines counts the lines that were about a request.
	RequestLines int64
	// Suppressed says that journald has left lines out.
	Suppressed bool
	// LacksCounters says that nothing can give the tokens which the log does not. It always holds for Ollama.
	LacksCounters bool
	// Dates, if set, is given each request too.
	Dates Dates

	serverLines   int64
	sawOllamaLoad bool
	// lines counts the lines, and timedLine is the last that had a time, in zone.
	lines, timedLine int64
	zone             *time.Location
	repeats
}

// Line parses one line, which it may overwrite.
func (p *Parser) Line(line []byte) (fromServer, aboutRequest bool) {
	serverLines := p.serverLines
	requestLines := p.RequestLines
	p.lines++
	p.unwrap(line, 0, 0)
	fromServer = p.serverLines > serverLines
	p.Recognised = p.Recognised || fromServer
	p.Foreign = p.Foreign || !fromServer && len(line) > 1
	return fromServer, p.RequestLines > requestLines
}

// parseMessage parses a line as the server wrote it, without its time and level.
// It reports whether the line is one of those that are known.
func (p *Parser) parseMessage(line []byte, port int64) bool {
	switch {
	case isHeaded(line, "slot "):
		p.parseSlotLine(line, port)
	case isHeaded(line, "srv "):
		p.parseServerMessage(trimSpaces(after(line, ": ")), port)
	case hasPrefix(line, "main: "):
		p.parseServerMessage(line[len("main: "):], port)
	case isTimingMessage(line):
		// Older builds print these under a header that names the task.
		if process := p.process(port); process.HasHeader {
			p.parseTaskMessage(process, process.Header, line)
		}
	case (hasPrefix(line, "INFO [") || hasPrefix(line, "ERR [")) && contains(line, " | tid="):
		p.parseIKLine(line, port)
	case hasPrefix(line, "time=") && contains(line, " source="), hasPrefix(line, "[GIN] "):
		p.parseOllamaLine(line)
	case hasPrefix(line, "Suppressed ") && contains(line, " messages from "):
		p.Suppressed = true
		p.MayHaveRestarted()
	default:
		return false
	}
	p.serverLines++
	return true
}

// parseSlotLine parses "slot update_slots: id  1 | task 29 | MESSAGE".
func (p *Parser) parseSlotLine(line []byte, port int64) {
	const taskLabel = " | task "
	slot, rest, ok := cutNumber(after(line, ": id "))
	if !ok || !hasPrefix(rest, taskLabel) {
		return
	}
	id, rest, ok := cutNumber(rest[len(taskLabel):])
	if ok && hasPrefix(rest, " |") { // task -1 is no request
		p.parseTaskMessage(p.process(port), taskKey{slot, id}, trimSpaces(rest[len(" |"):]))
	}
}

// parseServerMessage parses a message that names no slot.
func (p *Parser) parseServerMessage(message []byte, port int64) {
	switch {
	case hasPrefix(message, "all slots are idle"):
		p.finishReleased(p.process(port))
	case hasPrefix(message, "cancel task"):
		if id, ok := numberAfter(message, "id_task = "); ok {
			p.process(port).cancel(id)
		}
	case hasPrefix(message, "task id = "):
		if id, ok := numberAfter(message, "task id = "); ok {
			p.process(port).fail(id, after(message, ", error: "))
		}
	case p.Ollama != nil:
		// Its llama-servers share the log, so the start of one says nothing of the others.
	case hasPrefix(message, "loading model '"):
		path, _, _ := bytes.Cut(after(message, "'"), []byte("'"))
		p.process(port).LoadingFile = modelName(path[bytes.LastIndexAny(path, `/\`)+1:])
	case hasPrefix(message, "server is listening on"), hasPrefix(message, "listening on"), hasPrefix(message, "router server is listening on"):
		p.start(port)
	case hasPrefix(message, "spawning server instance with name="):
		p.spawn(message)
	case hasPrefix(message, "proxying request to model "):
		p.nameChild(message)
	case hasPrefix(message, "instance name=") && contains(message, " exited"):
		name, _, _ := bytes.Cut(after(message, "name="), []byte(" exited"))
		p.reportOpen(func(process *process) bool { return process.Model == modelName(name) })
	case hasPrefix(message, "child server monitoring") && port == 0:
		p.SharedFile = true
	}
}

// start handles the line with which a process begins to serve. Loading a model
// is no such sign, since waking from sleep does that too.
func (p *Parser) start(port int64) {
	if port == 0 {
		p.SharedFile = false
		p.EarlierPromptsCounted = false
		p.removeProcesses(func(child *process) bool { return child.Port != 0 })
	}
	started := p.process(port)
	p.reportOpen(func(other *process) bool { return other == started })
	*started = process{Port: port, Model: started.Model, ModelFile: started.LoadingFile}
	p.Tally.Start(started.Model)
}

// spawn parses a router's "spawning server instance with name=alpha on port 45817".
func (p *Parser) spawn(message []byte) {
	name, portText, _ := bytes.Cut(after(message, "name="), []byte(" on port "))
	port, _, ok := cutNumber(portText)
	if !ok || port == 0 || len(name) == 0 {
		return
	}
	model := modelName(name)
	p.removeProcesses(func(old *process) bool { return old.Port == port || old.Model == model })
	p.process(port).Model = model
	p.Tally.Start(model)
}

// nameChild parses a router's "proxying request to model alpha on port 45817",
// which names a child that was spawned before the log's start.
func (p *Parser) nameChild(message []byte) {
	name, portText, _ := bytes.Cut(after(message, "model "), []byte(" on port "))
	port, _, ok := cutNumber(portText)
	if !ok || port == 0 || len(name) == 0 {
		return
	}
	if child := p.process(port); child.Model == requestlog.Several {
		child.Model = modelName(name)
	}
}

// process returns the process that writes under a port, which is 0 for the server itself.
func (p *Parser) process(port int64) *process {
	for _, process := range p.Processes {
		if process.Port == port {
			return process
		}
	}
	if len(p.Processes) >= maxProcesses {
		p.Processes = slices.Delete(p.Processes, 0, 1)
	}
	added := &process{Port: port}
	if port != 0 {
		added.Model = requestlog.Several // until the router names it
	}
	p.Processes = append(p.Processes, added)
	return added
}

func (p *Parser) removeProcesses(isGone func(*process) bool) {
	p.reportOpen(isGone)
	p.Processes = slices.DeleteFunc(p.Processes, isGone)
}

// Stopped tells the parser that the server is not running, so that its open
// requests are counted without waiting for the next start.
func (p *Parser) Stopped() {
	p.reportOpen(func(*process) bool { return true })
	p.MayHaveRestarted()
}
