package recorder

import (
	"fmt"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/recorder/internal/requestlog/follow"
)

// maxReadsWithoutGrowth is how many readings in a row must leave no line
// in Ollama's log before that is taken to be another server's log.
const maxReadsWithoutGrowth = 3

func (s *logState) noteGrowth(progress follow.Progress) {
	s.ReadsWithoutGrowth = min(s.ReadsWithoutGrowth+1, maxReadsWithoutGrowth)
	if progress.ServerLines > 0 {
		s.ReadsWithoutGrowth = 0
	}
}

func loadedModels(reading *observed.Reading) (models []string) {
	for _, model := range reading.Models {
		if model.Label != "" {
			models = append(models, model.Label)
		}
	}
	return models
}

// firstOllamaMinor is that of 0.30, the first version that logs token counts.
const firstOllamaMinor = 30

// isOllamaTooOld is false for a version that is not known, such as the 0.0.0 of a build from source.
func isOllamaTooOld(version string) bool {
	var minor int
	_, err := fmt.Sscanf(version, "0.%d", &minor)
	return err == nil && minor > 0 && minor < firstOllamaMinor
}

func whyOllamaIsUncounted(version string, hasLog bool) string {
	if isOllamaTooOld(version) {
		text := fmt.Sprintf("Ollama %s is too old to count, as it logs no token counts; upgrade it to 0.%d or later", plain.Text(version), firstOllamaMinor)
		if !hasLog {
			text += ", and give the target its `log`"
		}
		return text
	}
	return "Ollama shows its token counts only in its log, so its usage is unknown; " +
		"add `--log journal:ollama` here, or `log = \"journal:ollama\"` in the config, or name the file that it logs to"
}
