package page

import (
	"slices"
	"time"
)

// Lane is one server's states along the timeline. Each list is in order.
type Lane struct {
	Name, Detail string
	// Read is when the server answered or was seen not to run; Gaps is when it could not be read.
	Read, Gaps []Span
	// Down and Asleep are drawn over the others.
	Down, Asleep []Span
	Restarts     []time.Time
}

// finest is the narrowest mark, in percent of the axis. Closer marks are drawn
// as one, which keeps the page's size from growing with the history.
const finest = 0.2

func (w writer) lanes(lanes []Lane, t *Timeline) {
	if len(lanes) == 0 {
		return
	}
	w.printf(`<div class="lanes">` + "\n")
	for _, lane := range lanes {
		w.lane(lane, t)
	}
	w.printf(`<ul class="legend">`)
	for _, m := range t.marksInUse(lanes) {
		w.printf(`<li><svg class="swatch" aria-hidden="true"><path class="%s" d="%s"/></svg>%s</li>`, m.class, m.shape, m.name)
	}
	w.printf("</ul>\n</div>\n")
}

func (w writer) lane(lane Lane, t *Timeline) {
	w.printf(`<p>%s <span>%s</span></p><svg aria-hidden="true">`, lane.Name, lane.Detail)
	w.spans("read", lane.Read, t)
	w.spans("gap", lane.Gaps, t)
	w.spans("asleep", lane.Asleep, t)
	w.spans("down", lane.Down, t)
	w.printf(`<svg viewBox="0 0 100 1" preserveAspectRatio="none"><path class="restarts" d="`)
	lastDrawn := -finest
	for _, at := range lane.Restarts {
		if x := t.x(at); x-lastDrawn >= finest {
			w.printf("M%g 0v1", x)
			lastDrawn = x
		}
	}
	w.printf(`"/></svg></svg>` + "\n")
}

// mark is an entry of the legend under the lanes.
type mark struct{ class, shape, name string }

func (t *Timeline) marksInUse(lanes []Lane) (marks []mark) {
	const square, stroke, triangle = "M0 0h10v10H0z", "M4.5 0h1v10h-1z", "M5 1l4.5 8h-9z"
	restart := stroke
	if t.marksRestarts() {
		restart = triangle
	}
	addIf := func(count func(Lane) int, m mark) {
		if slices.ContainsFunc(lanes, func(l Lane) bool { return count(l) > 0 }) {
			marks = append(marks, m)
		}
	}
	addIf(func(l Lane) int { return len(l.Read) }, mark{"read", square, "Up"})
	addIf(func(l Lane) int { return len(l.Asleep) }, mark{"asleep", square, "Asleep"})
	addIf(func(l Lane) int { return len(l.Down) }, mark{"down", square, "Down or loading"})
	addIf(func(l Lane) int { return len(l.Gaps) + len(t.Gaps) }, mark{"gap", square, "Not read"})
	addIf(func(Lane) int { return len(t.Incidents) }, mark{"incident", square, "Incident"})
	addIf(func(l Lane) int { return len(l.Restarts) }, mark{"restart", restart, "Restart"})
	return marks
}

// spans draws bands of the full height.
func (w writer) spans(class string, spans []Span, t *Timeline) {
	for i := 0; i < len(spans); {
		left := min(t.x(spans[i].From), 100-finest)
		right := left + finest
		for first := i; i < len(spans) && (i == first || t.x(spans[i].From) < right+finest); i++ {
			right = max(right, t.x(spans[i].Until))
		}
		w.printf(`<rect class="%s" x="%g%%" width="%g%%" height="100%%"/>`, class, left, right-left)
	}
}
