package store

// Interval is what one model served between two readings. The first reading
// gives an interval of no length and no counts.
type Interval struct {
	Model   string `json:"model"`
	StartMs int64  `json:"start_ms"`
	EndMs   int64  `json:"end_ms"`
	// Known holds the fields that the server reports. The others are unknown, not zero.
	Known FieldSet `json:"known"`
	// Values holds the fields by number. An unknown one is 0.
	Values     [fieldLimit]int64 `json:"values"`
	Histograms []Histogram       `json:"histograms,omitempty"`
	// Readings is how many intervals [Tx.Scan] merged into this one.
	Readings int64 `json:"-"`
}

// Add adds n to a field and makes it known.
func (i *Interval) Add(f Field, n int64) {
	i.Known |= 1 << f
	i.Values[f] += n
}

// AddKnown is Add, unless n is [Unknown].
func (i *Interval) AddKnown(f Field, n int64) {
	if n != Unknown {
		i.Add(f, n)
	}
}

// Get returns a field's value, or [Unknown].
func (i *Interval) Get(f Field) int64 {
	if !i.Known.Has(f) {
		return Unknown
	}
	return i.Values[f]
}
