package fetch

import (
	"context"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tokrec/tokrec/recorder/internal/engine"
	"github.com/tokrec/tokrec/recorder/internal/observed"
)

const (
	// describeTimeout bounds the requests that follow a reading. It is short because they delay that reading's timestamp.
	describeTimeout = 2 * time.Second
	versionRetries  = 3
)

const healthPath = "/health"

// describe adds to an answer's readings what the metrics do not say: the
// model's name, the server's version and the model's file. p may be empty.
func (a *attempt) describe(ctx context.Context, answer observed.Answer, p props) {
	for _, source := range answer.Sources {
		r := source.Reading
		if r == nil {
			continue
		}
		quirks := engine.QuirksOf(r.Engine)
		if quirks.Usage != engine.FromCounters {
			continue
		}
		if r.Models[0].Label == "" {
			r.Name = a.askName(ctx, quirks, p)
		}
		// What the address says of itself is not true of the processes that it speaks for.
		if source.Name == "" && len(quirks.Version) > 0 {
			a.askAboutProcess(ctx, quirks, r)
		}
	}
}

// askAboutProcess adds what a server says of its own process.
func (a *attempt) askAboutProcess(ctx context.Context, quirks engine.Quirks, r *observed.Reading) {
	ctx, cancel := context.WithTimeout(ctx, describeTimeout)
	defer cancel()
	if quirks.OutlivesEngine {
		statusCode := StatusOf(a.ask(ctx, healthPath).err)
		r.EngineDead = statusCode == http.StatusInternalServerError || statusCode == http.StatusServiceUnavailable
	}
	a.askRun(ctx, quirks, r)
	if quirks.CountedPath != "" && r.Identity == (observed.Identity{}) && r.OwnRequests == 0 {
		a.ask(ctx, quirks.CountedPath) // so that the next reading has the series, unless the server has restarted
	}
}

// askName returns the model's name, or "" if the server does not say, in which
// case stitching keeps the last one. Once an endpoint has given the name, no
// other is asked while the process lives.
func (a *attempt) askName(ctx context.Context, quirks engine.Quirks, p props) string {
	if name := p.modelName(); name != "" {
		a.hints.NamePath = propsPath
		return name
	}
	if quirks.MaySleep && a.hints.NamePath == propsPath {
		return ""
	}
	places := quirks.Name
	if at := slices.IndexFunc(places, func(l engine.Lookup) bool { return l.Path == a.hints.NamePath }); at >= 0 {
		places = places[at : at+1]
	}
	found := a.lookUp(ctx, places)
	if found.value != "" {
		a.hints.NamePath = found.path
	}
	return storableName(found.value)
}

// askRun sets a reading's version and model file. The server is asked only if the process may be new.
func (a *attempt) askRun(ctx context.Context, quirks engine.Quirks, r *observed.Reading) {
	var counterSum int64
	for _, c := range r.Counters {
		if c.DetectsReset {
			counterSum += c.Value
		}
	}
	run := &a.hints.Run
	if a.hints.Engine != r.Engine || run.Identity != r.Identity || counterSum < run.CounterSum {
		*run = observed.RunHint{Identity: r.Identity, Retries: 1 + versionRetries}
	}
	run.CounterSum = counterSum
	if run.Retries > 0 {
		version := a.lookUp(ctx, quirks.Version)
		modelFile := a.lookUp(ctx, quirks.ModelFile)
		run.Version = storableName(version.value)
		run.ModelFile = fileName(modelFile.value)
		run.Retries--
		if !version.failed && !modelFile.failed {
			run.Retries = 0
		}
	}
	r.Version = run.Version
	r.ModelFile = run.ModelFile
}

// lookedUp is the outcome of lookUp.
type lookedUp struct {
	// value is empty if no place has it.
	value, path string
	// failed says that a place gave no answer, or an error that may pass.
	failed bool
}

// lookUp returns the text at the first of the places that has one. It goes on
// to the next only if a place is missing for good, so that a passing error
// never yields another place's spelling.
func (a *attempt) lookUp(ctx context.Context, places []engine.Lookup) lookedUp {
	for _, place := range places {
		r := a.ask(ctx, place.Path)
		if status := StatusOf(r.err); status == 0 || status >= http.StatusInternalServerError || status == http.StatusTooManyRequests {
			return lookedUp{failed: true}
		}
		if value := gjson.GetBytes(r.body, place.Key).Str; value != "" {
			return lookedUp{value: value, path: place.Path}
		}
	}
	return lookedUp{}
}

// reply is what [Client.getSmall] returned.
type reply struct {
	body []byte
	err  error
}

// ask returns an endpoint's reply. One attempt asks each endpoint once.
func (a *attempt) ask(ctx context.Context, path string) reply {
	r, asked := a.replies[path]
	if !asked {
		r.body, r.err = a.client.getSmall(ctx, path)
		if a.replies == nil {
			a.replies = map[string]reply{}
		}
		a.replies[path] = r
	}
	return r
}

// fileName returns the last part of a path from any system, or "" for no path.
func fileName(filePath string) string {
	if filePath == "" {
		return ""
	}
	return storableName(path.Base(strings.ReplaceAll(filePath, `\`, "/")))
}

// storableName cuts a server's text to 1 KiB of valid UTF-8.
func storableName(name string) string {
	const maxBytes = 1024
	return strings.ToValidUTF8(name[:min(len(name), maxBytes)], "")
}
