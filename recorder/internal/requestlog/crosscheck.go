package requestlog

import "slices"

// Open is the requests that a log has shown to begin, and not yet to end.
type Open struct {
	Requests int64
	// PromptTokens is the most that they can have added to the prompt counter.
	PromptTokens int64
}

// UnknownSize stands for the prompt of an open request whose size is not logged.
const UnknownSize = 1 << 40

// CrossCheck compares the running totals of one process's counters with those
// of its log, to find the tokens of lines that were lost. Single intervals
// cannot be compared: the prompt counter moves before its request is logged,
// and the log is read a moment after the counters. The zero value is a log
// that is in step with the counters.
type CrossCheck struct {
	// Ahead is how far the counters were ahead of the log at the last reading.
	Ahead Tokens `json:"ahead,omitzero"`
	// Suspected is the part of Ahead that open requests and rounding did not explain.
	Suspected Tokens `json:"suspected,omitzero"`
	// Logged is the most that the requests logged since the last reading can have added to the counters.
	Logged Tokens `json:"logged,omitzero"`
	// Uncertain is the part of Logged that the counters may never show, and
	// WasUncertain the same for the requests that went into Ahead last.
	Uncertain    Tokens `json:"uncertain,omitzero"`
	WasUncertain Tokens `json:"was_uncertain,omitzero"`
	// Surpluses counts the latest readings at which the counters lacked output
	// that had been logged before the reading before, up to minSurplusReadings.
	Surpluses int `json:"surpluses,omitempty"`
	// Step is that of the last reading.
	Step Tokens `json:"step,omitzero"`
	// Restarted says that the log has shown a new process since the last reading.
	Restarted bool `json:"restarted,omitempty"`
	// Credit is what has been booked from the counters, and the log may still show.
	Credit Credit `json:"credit,omitzero"`
	// LinesAreGone says that the lines of Credit seem lost and not late: the
	// log had a gap, or has since shown requests in step with the counters.
	LinesAreGone bool `json:"lines_are_gone,omitempty"`
}

// Counters is what one reading of a process's counters showed.
type Counters struct {
	// Rise is how far they rose since the last reading, or since zero if Restarted.
	Rise      Tokens
	Restarted bool
	// Step is the unit to which each counter is rounded, or 0 while it is exact.
	Step Tokens
	// OpenPromptTokens is the most that requests still running can have added.
	OpenPromptTokens int64
}

// Log takes in what a read of the log found for a model. If the model's process
// was replaced, it returns what the old one's counters had shown and its log never
// did, and the credit for its late lines. reading is this tick's, or nil.
func (c CrossCheck) Log(t *Tally, model string, reading *Counters) (next CrossCheck, lost Tokens, credited Credit) {
	c = c.plus(t, model, true)
	// Where the counters go on, the line of a start is only late.
	if slices.Contains(t.Started, model) && (reading == nil || reading.Restarted) {
		c, credited = c.CreditUnread()
		c, lost = c.End()
		next.Restarted = true
		if reading == nil && !c.LinesAreGone { // it may be late here too
			next.Credit = c.Credit
		}
		c = next
	}
	return c.plus(t, model, false), lost, credited
}

func (c CrossCheck) plus(t *Tally, model string, superseded bool) CrossCheck {
	for _, u := range t.Usages {
		switch {
		case u.Model == model && u.Superseded == superseded:
			c.Logged = c.Logged.Plus(u.Counted).Plus(u.MaybeCounted)
			c.Uncertain = c.Uncertain.Plus(u.MaybeCounted)
		case u.Model == Several: // these may have been this model's
			c.Logged = c.Logged.Plus(u.Counted).Plus(u.MaybeCounted)
			c.Uncertain = c.Uncertain.Plus(u.Counted).Plus(u.MaybeCounted)
		default:
			continue
		}
		// The server writes its log from another thread, so a request that looked
		// open at the last read may already have ended and moved the counters.
		c.Suspected = c.Suspected.Minus(u.WasOpen).atLeast(Tokens{})
	}
	return c
}

// Compare takes in a reading of the counters. It returns the tokens that were
// missing from the log at this reading and the last, each only once. Unless the
// log was read to its end, a shortfall proves nothing.
func (c CrossCheck) Compare(counters Counters, logAtEnd bool) (next CrossCheck, lost Tokens) {
	if counters.Restarted && !c.Restarted {
		// The log has not shown where the new process began, so its lines may be
		// either's, and both are compared together. The old one will count no more.
		c.Ahead = c.Ahead.atLeast(Tokens{})
	}
	// The counters now hold all that was logged by the last reading. If they are
	// still behind it, they will never count the rest, which must not hide a loss.
	caughtUp := c.Ahead.Plus(counters.Rise).atLeast(Tokens{}.Minus(counters.Step))
	next = CrossCheck{Ahead: caughtUp.Minus(c.Logged), WasUncertain: c.Uncertain, Step: counters.Step, Credit: c.Credit}
	next.LinesAreGone = c.LinesAreGone
	switch neverCounted := -(c.Ahead.Generation + counters.Rise.Generation); {
	case neverCounted > c.WasUncertain.Generation+counters.Step.Generation:
		next.Surpluses = min(c.Surpluses+1, minSurplusReadings)
	case counters.Rise.Generation == 0:
		next.Surpluses = c.Surpluses
	}
	if !logAtEnd {
		return next, Tokens{}
	}
	shortfall := beyondRounding(next.Ahead.Minus(Tokens{Prompt: counters.OpenPromptTokens}), counters.Step)
	confirmed := shortfall.atMost(c.Suspected)
	next.Suspected = shortfall.Minus(confirmed)
	return next.book(confirmed), confirmed
}

// book notes that tokens which the log lacks are counted from the counters.
func (c CrossCheck) book(lost Tokens) CrossCheck {
	c.Ahead = c.Ahead.Minus(lost)
	c.Credit = c.Credit.Plus(Credit{Tokens: lost})
	return c
}

// IsExceededBy reports whether a read holds more finished output of a model than the counters leave room for.
func (c CrossCheck) IsExceededBy(t *Tally, model string, counters Counters) bool {
	c = c.plus(t, model, true).plus(t, model, false)
	return c.excess(counters).Generation > c.Credit.Generation
}

// excess returns what the log is sure to have beyond the counters.
func (c CrossCheck) excess(counters Counters) Tokens {
	room := c.Ahead.Plus(counters.Rise).atLeast(Tokens{})
	return beyondRounding(c.Logged.Minus(c.Uncertain).Minus(room), counters.Step)
}

// minSurplusReadings is how many readings in a row must show a surplus. One is
// not enough, since a line may be late at the first reading.
const minSurplusReadings = 2

// HasSurplus reports whether the log keeps showing output that the counters never do, as another server's log would.
func (c CrossCheck) HasSurplus() bool { return c.Surpluses >= minSurplusReadings }

// End is for a process that has gone, once its log has been read to the end. It
// returns what its counters had shown and its log never did.
func (c CrossCheck) End() (next CrossCheck, lost Tokens) {
	lost = beyondRounding(c.Ahead.Minus(c.Logged), c.Step)
	c.Suspected = Tokens{}
	return c.book(lost), lost
}

// Confirm returns the suspected shortfall without waiting for another reading.
func (c CrossCheck) Confirm() (next CrossCheck, lost Tokens) {
	lost = c.Suspected
	c.Suspected = Tokens{}
	return c.book(lost), lost
}

// Unbooked returns what to add to the counters' next rise when they take over
// from the log. It is negative for tokens that the log has shown first.
func (c CrossCheck) Unbooked() Tokens {
	behind := Tokens{}.Minus(c.Ahead).atLeast(Tokens{})
	neverCounted := behind.atMost(c.WasUncertain)
	return c.Ahead.Plus(neverCounted).Minus(c.Logged.Minus(c.Uncertain))
}

// beyondRounding returns each amount that is larger than its step, and 0 for the others.
func beyondRounding(amount, step Tokens) Tokens {
	if amount.Prompt <= step.Prompt {
		amount.Prompt = 0
	}
	if amount.Generation <= step.Generation {
		amount.Generation = 0
	}
	return amount
}

// RoundingSteps returns the unit to which each of two counters is rounded.
func (t Tokens) RoundingSteps() Tokens {
	return Tokens{roundingStep(t.Prompt), roundingStep(t.Generation)}
}

// roundingStep returns the unit of a counter that llama.cpp prints with six
// significant digits, or 0 for one that is exact.
func roundingStep(counter int64) int64 {
	const exactBelow = 1_000_000
	if counter < exactBelow {
		return 0
	}
	step := int64(1)
	for ; counter >= exactBelow; counter /= 10 {
		step *= 10
	}
	return step
}
