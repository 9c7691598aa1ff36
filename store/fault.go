package store

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"
)

const unreadablePage = "a page is unreadable"

// catchFault is deferred around bbolt, which panics or faults on a damaged
// page. It turns that into the given damage. Any other panic is a bug, and no
// reason to tell people that their file is damaged.
func catchFault(panickedOnFault bool, err *error, damage *Damage) {
	debug.SetPanicOnFault(panickedOnFault)
	cause := recover()
	if cause == nil {
		return
	}
	_, isFault := cause.(interface{ Addr() uintptr })
	culprit := panickingFunction()
	if !isFault && !strings.HasPrefix(culprit, "go.etcd.io/bbolt") {
		*err = fmt.Errorf("a bug in %s: %v; please report it", culprit, cause)
		return
	}
	damage.Cause = cmp.Or(damage.Cause, unreadablePage)
	*err = damage
}

// panickingFunction names, for catchFault, the innermost function outside the standard library.
func panickingFunction() string {
	const ownFrames = 3
	callers := make([]uintptr, 32)
	frames := runtime.CallersFrames(callers[:runtime.Callers(ownFrames, callers)])
	for {
		frame, more := frames.Next()
		host, _, hasPath := strings.Cut(frame.Function, "/")
		isOutsideStandardLibrary := hasPath && strings.Contains(host, ".") || strings.HasPrefix(host, "main.")
		if isOutsideStandardLibrary || !more {
			return frame.Function
		}
	}
}
