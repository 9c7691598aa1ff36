package llamalog

import "bytes"

// parseIKLine parses a line in ik_llama.cpp's own form:
//
//	INFO [           release_slots] slot released | tid="1" id_slot=0 id_task=12 n_past=60
func (p *Parser) parseIKLine(line []byte, port int64) {
	message, fields, _ := bytes.Cut(trimSpaces(after(line, "] ")), []byte(" | "))
	process := p.process(port)
	id, hasID := numberAfter(fields, " id_task=")
	slot, hasSlot := numberAfter(fields, " id_slot=")
	key := taskKey{slot, id}
	switch {
	case hasPrefix(message, "HTTP server listening"):
		p.start(port)
	case hasID && hasPrefix(message, "task error"):
		process.fail(id, after(fields, ` error="`))
	case !hasID || !hasSlot || p.leavesOut(process, key):
	case hasPrefix(message, "slot is processing task"):
		p.launch(process, key, false)
		p.RequestLines++
	case hasPrefix(message, "slot released"):
		slotTokens, _ := numberAfter(fields, " n_past=")
		p.release(process, key, slotTokens, false)
		p.RequestLines++
	case hasPrefix(message, "prompt eval time"), hasPrefix(message, "generation eval time"):
		p.parseTaskMessage(process, key, message)
	}
}
