package engine

import (
	"encoding/json"
	"slices"
)

// llamaSwap starts a server for whichever model a request names. Its own
// metrics count no tokens, and asking for a model's metrics would load the model.
func llamaSwap() engine {
	return engine{
		name: "llama-swap",
		Quirks: Quirks{
			Usage:   FromActivity,
			Loaded:  ModelList{Path: "/running", Parse: parseLlamaSwapModels},
			Version: []Lookup{{"/api/version", "version"}},
		},
	}
}

func parseLlamaSwapModels(body []byte) (models []string, ok bool) {
	// Each entry also has the command line, which may hold keys and is not read.
	var list struct {
		Running []struct{ Model, State string }
	}
	if json.Unmarshal(body, &list) != nil || list.Running == nil {
		return nil, false
	}
	for _, process := range list.Running {
		if process.State == "ready" {
			models = append(models, process.Model)
		}
	}
	slices.Sort(models)
	return models, true
}
