package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/tokrec/tokrec/internal/plain"
)

type figure struct {
	value float64
	unit  string
}

func (f figure) String() string {
	if f.unit == "ms" && f.value >= 1000 {
		return plain.Number(f.value/1000) + " s"
	}
	return plain.Number(f.value) + " " + f.unit
}

func duration(d time.Duration) figure { return figure{d.Seconds() * 1000, "ms"} }
func mebibytes(bytes int64) figure    { return figure{float64(bytes) / (1 << 20), "MiB"} }

func wall(j *job) figure   { return duration(j.median().Wall) }
func cpu(j *job) figure    { return duration(j.median().CPU) }
func memory(j *job) figure { return mebibytes(j.median().PeakBytes) }

// rival is a peer's or a baseline's figure, to set beside tokrec's.
type rival struct {
	name string
	figure
}

// row is a line of the table. Its ratio is to the first rival. It has one
// limit: on the ratio, or on tokrec's own figure, in that figure's unit.
type row struct {
	work             string
	own              figure
	rivals           []rival
	maxRatio, maxOwn float64
}

func (r row) ratio() float64 { return r.own.value / r.rivals[0].value }

func (r row) met() bool {
	switch {
	case r.own.value <= 0:
		return false
	case r.maxRatio > 0:
		return r.ratio() <= r.maxRatio
	}
	return r.own.value <= r.maxOwn
}

func (r row) cells() []string {
	peer := "none"
	ratio := "n/a"
	target := figure{r.maxOwn, r.own.unit}.String()
	met := "**no**"
	if len(r.rivals) > 0 {
		var named []string
		for _, other := range r.rivals {
			named = append(named, other.name+": "+other.String())
		}
		peer = strings.Join(named, "; ")
		ratio = fmt.Sprintf("%.2f", r.ratio())
	}
	if r.maxRatio > 0 {
		target = fmt.Sprint("ratio ", r.maxRatio)
	}
	if r.met() {
		met = "yes"
	}
	return []string{r.work, r.own.String(), peer, ratio, target, met}
}

func markdown(rows []row) string {
	text := "| Work | tokrec | Peer | Ratio | Target, at most | Met |\n|---|--:|---|--:|--:|---|\n"
	for _, r := range rows {
		text += "| " + strings.Join(r.cells(), " | ") + " |\n"
	}
	return text
}
