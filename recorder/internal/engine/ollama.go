package engine

import (
	"encoding/json"
	"slices"
)

// ollama has no metrics. It runs llama-server and copies that server's log into its own.
func ollama() engine {
	return engine{
		name: "ollama",
		Quirks: Quirks{
			Usage:   FromLog,
			HasLog:  true,
			Loaded:  ModelList{Path: "/api/ps", Parse: parseOllamaModels, DefaultTag: ":latest"},
			Version: []Lookup{{"/api/version", "version"}},
		},
	}
}

func parseOllamaModels(body []byte) (models []string, ok bool) {
	var list struct {
		Models []struct{ Name string }
	}
	if json.Unmarshal(body, &list) != nil || list.Models == nil {
		return nil, false
	}
	for _, model := range list.Models {
		models = append(models, model.Name)
	}
	slices.Sort(models)
	return models, true
}
