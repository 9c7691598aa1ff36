package page

import "strconv"

// The room that an incident's number and its words may need, in percent of a wide chart.
const numberRoom, wordsRoom = 6, 22

// incidentGroup is incidents that begin too close together to have a label each.
type incidentGroup struct {
	// first and last are indexes of the timeline's incidents.
	first, last int
	x           float64
}

func (t *Timeline) incidentGroups() (groups []incidentGroup) {
	for i, incident := range t.Incidents {
		x := t.x(incident.From)
		if len(groups) == 0 || x-groups[len(groups)-1].x >= numberRoom {
			groups = append(groups, incidentGroup{first: i, x: x})
		}
		groups[len(groups)-1].last = i
	}
	return groups
}

// incidentLabels writes each incident's number above its band, and its words too where they fit on either side.
func (w writer) incidentLabels(t *Timeline) {
	for _, incident := range t.Incidents {
		// The bars may hide the band, so a stripe stands above them.
		left := t.x(incident.From)
		w.printf(`<rect class="cause" x="%g%%" width="%g%%" y="-4" height="3"/>`, left, max(t.x(incident.Until)-left, finest))
	}
	groups := t.incidentGroups()
	var takenUpTo float64
	for i, group := range groups {
		nextX := 100.0
		if i+1 < len(groups) {
			nextX = groups[i+1].x
		}
		number := "#" + strconv.Itoa(group.first+1)
		words := " " + t.Incidents[group.first].Label
		anchor, x, room := "start", group.x, float64(numberRoom)
		switch {
		case group.last > group.first:
			number += "–" + strconv.Itoa(group.last+1)
			words = ""
		case nextX-group.x >= wordsRoom:
			room = wordsRoom
		case group.x-takenUpTo >= wordsRoom:
			anchor, x = "end", min(t.x(t.Incidents[group.first].Until), group.x+numberRoom/2)
		default:
			words = ""
		}
		takenUpTo = group.x + room
		// A narrow chart hides what is "minor".
		w.printf(`<text class="cause" text-anchor="%s" x="%g%%" y="-9">%s<tspan class="minor">%s</tspan></text>`, anchor, x, number, words)
	}
}
