package requestlog

// Credit is tokens that were booked from the counters because the log lacked
// their lines. Lines can be late, as behind a pipe or in a log that is copied now
// and then, and must not be counted again when they turn up.
type Credit struct {
	Tokens
	Cached int64 `json:"cached,omitempty"`
}

// Plus returns the sum of c and other.
func (c Credit) Plus(other Credit) Credit {
	return Credit{c.Tokens.Plus(other.Tokens), c.Cached + other.Cached}
}

// CreditAgainst returns the logged tokens that a reading leaves no room for, as
// far as there is credit for them. If they were new after all, the next readings
// find them missing and book them.
func (c CrossCheck) CreditAgainst(counters Counters) (next CrossCheck, credited Credit) {
	credited.Tokens = c.excess(counters).atMost(c.Credit.Tokens)
	switch {
	case credited.Sum() > 0:
		credited.Cached = c.Credit.Cached
		c.LinesAreGone = false
	case c.Logged.Generation > 0 && c.Logged.Generation == counters.Rise.Generation && c.Credit.Sum() > 0:
		c.LinesAreGone = true
	}
	c.Logged = c.Logged.Minus(credited.Tokens)
	c.Credit = Credit{c.Credit.Minus(credited.Tokens), c.Credit.Cached - credited.Cached}
	return c, credited
}

// CreditUnread is CreditAgainst for a process whose counters could not be read.
// Late lines come before new ones, and a pipe gives up its last when the process ends.
func (c CrossCheck) CreditUnread() (next CrossCheck, credited Credit) {
	if c.LinesAreGone {
		return c, Credit{}
	}
	return c.CreditAgainst(Counters{Step: c.Step})
}
