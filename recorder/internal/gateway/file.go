package gateway

import (
	"bufio"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/textfile"
	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/internal/wallclock"
	"github.com/tokrec/tokrec/store"
)

// The columns of a file of users.
const (
	timeColumn       = "time"
	userColumn       = "user"
	teamColumn       = "team"
	targetColumn     = "target"
	modelColumn      = "model"
	promptColumn     = "prompt_tokens"
	generationColumn = "generation_tokens"
)

const neededColumns = "the first row must name the columns time, user, prompt_tokens, generation_tokens, and target or model"

// maxRowBytes keeps a file that is no table from being read into memory.
const maxRowBytes = 1 << 20

// readRows passes each row of a CSV file on as a weight, whose Target is the file's text. Times are in now's zone.
func readRows(content io.Reader, now time.Time, add func(store.Weight) error) error {
	text := bufio.NewReader(textfile.NewReader(content))
	start, _ := text.Peek(text.Size())
	limited := &io.LimitedReader{R: text}
	reader := csv.NewReader(limited)
	reader.Comma = separatorOf(string(start))
	reader.FieldsPerRecord = -1
	reader.TrimLeadingSpace = reader.Comma != '\t'

	var header []string
	for {
		limited.N = maxRowBytes
		cells, err := reader.Read()
		parseError, isMalformed := errors.AsType[*csv.ParseError](err)
		switch {
		case limited.N == 0:
			return errors.New("it has a row of over 1 MiB; look for a quotation mark that is not closed")
		case isMalformed:
			return fmt.Errorf("line %d: a quotation mark is out of place or not closed; save the file as CSV", parseError.StartLine)
		case errors.Is(err, io.EOF) && header == nil:
			return errors.New("it is empty; " + neededColumns)
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		}
		for i, cell := range cells {
			cells[i] = norm.NFC.String(strings.TrimSpace(cell))
		}
		joined := strings.Join(cells, "")
		switch {
		case !utf8.ValidString(joined):
			err = errors.New("the text is not UTF-8; save the file as CSV UTF-8")
		case joined == "", header == nil && joined == "sep=": // Excel's hint of the separator
		case header == nil && strings.Contains(joined, "\r"):
			err = errors.New("its lines end as on the old Mac OS; save the file as CSV UTF-8")
		case header == nil:
			header, err = readHeader(cells)
		default:
			err = row{header, cells}.addTo(add, now)
		}
		if err != nil {
			line, _ := reader.FieldPos(0)
			return fmt.Errorf("line %d: %w", line, err)
		}
	}
}

// separatorOf returns the first of a comma, a semicolon and a tab that a file's start has.
func separatorOf(start string) rune {
	start = strings.TrimSpace(start)
	if at := strings.IndexAny(start, ",;\t"); at >= 0 {
		return rune(start[at])
	}
	return ','
}

func readHeader(cells []string) (names []string, _ error) {
	for _, cell := range cells {
		names = append(names, strings.ReplaceAll(strings.ToLower(cell), " ", "_"))
	}
	for _, name := range []string{timeColumn, userColumn, promptColumn, generationColumn} {
		if !slices.Contains(names, name) {
			return nil, fmt.Errorf("there is no column %s; %s", name, neededColumns)
		}
	}
	if !slices.Contains(names, targetColumn) && !slices.Contains(names, modelColumn) {
		return nil, errors.New("there is no column target or model; add one that says which server was used")
	}
	for _, name := range []string{timeColumn, userColumn, teamColumn, targetColumn, modelColumn, promptColumn, generationColumn} {
		if first := slices.Index(names, name); slices.Contains(names[first+1:], name) {
			return nil, fmt.Errorf("two columns are named %s; rename or delete one", name)
		}
	}
	return names, nil
}

// row is a row's cells, with the names of their columns.
type row struct{ header, cells []string }

func (r row) cell(column string) string {
	if at := slices.Index(r.header, column); at >= 0 {
		return r.cells[at]
	}
	return ""
}

func (r row) addTo(add func(store.Weight) error, now time.Time) error {
	if len(r.cells) != len(r.header) {
		return fmt.Errorf("it has %s, and the header has %d; a cell that holds the separator needs quotation marks",
			plain.Count(len(r.cells), "cell"), len(r.header))
	}
	period, err := parsePeriod(r.cell(timeColumn), now)
	if err != nil {
		return err
	}
	w := store.Weight{WeightKey: store.WeightKey{
		FromMs: period.FromMs, UntilMs: period.UntilMs,
		User: r.cell(userColumn), Team: r.cell(teamColumn), Target: r.cell(targetColumn), Model: r.cell(modelColumn),
	}}
	switch {
	case w.User == "":
		return errors.New("the user is empty; give one, or leave the row out so that its tokens are unattributed")
	case w.Target == "" && w.Model == "":
		return errors.New("it has neither a target nor a model; give one, or leave the row out")
	case max(len(w.User), len(w.Team), len(w.Model)) > maxNameBytes:
		return fmt.Errorf("a user, team or model has a name of over %d bytes; shorten it", maxNameBytes)
	}
	if w.PromptTokens, err = r.tokens(promptColumn); err != nil {
		return err
	}
	if w.GenerationTokens, err = r.tokens(generationColumn); err != nil {
		return err
	}
	return add(w)
}

// tokens reads a whole number. A spreadsheet may add one or two zeros as decimals,
// but three digits after a mark could be either decimals or thousands.
func (r row) tokens(column string) (int64, error) {
	text := r.cell(column)
	digits, decimals, _ := strings.Cut(strings.Replace(text, ",", ".", 1), ".")
	count, err := strconv.ParseInt(digits, 10, 64)
	switch {
	case text == "":
		return 0, fmt.Errorf("%s is empty; write 0 if there were none", column)
	case err != nil || !slices.Contains([]string{"", "0", "00"}, decimals):
		return 0, fmt.Errorf("%s is %q; write a whole number in plain digits, with no thousands separator", column, plain.Excerpt(text))
	case count < 0 || count > maxTokens:
		return 0, fmt.Errorf("%s is %d, which is no count of tokens; it must be from 0 to 10^12", column, count)
	}
	return count, nil
}

// parsePeriod returns the day of a date, or the hour that holds a time.
func parsePeriod(text string, now time.Time) (timerange.Range, error) {
	const firstYear = 2000
	zone := now.Location()
	t, isDate, ok := parseTime(text, zone)
	switch {
	case !ok && strings.Count(text, "/") == 2:
		return timerange.Range{}, fmt.Errorf("the time %q could have its day or its month first; write it like 2026-11-03", plain.Excerpt(text))
	case !ok:
		return timerange.Range{}, fmt.Errorf("the time %q cannot be read; write it like 2026-11-03 or 2026-11-03 14:30:00, or in Unix seconds", plain.Excerpt(text))
	case t.Year() < firstYear || t.After(now.AddDate(0, 0, 1)):
		return timerange.Range{}, fmt.Errorf("the time %q is in the future or before %d; a number must be Unix seconds, not days or milliseconds",
			plain.Excerpt(text), firstYear)
	case isDate:
		return wallclock.Day(t.UnixMilli(), zone), nil
	}
	return wallclock.Hour(t.UnixMilli(), zone), nil
}

// parseTime reads the forms that databases and spreadsheets write, but for those in which day and month could be confused.
func parseTime(text string, zone *time.Location) (_ time.Time, isDate, ok bool) {
	wholeSeconds, fraction, _ := strings.Cut(text, ".")
	if seconds, err := strconv.ParseUint(wholeSeconds, 10, 50); err == nil && strings.Trim(fraction, "0123456789") == "" {
		return time.Unix(int64(seconds), 0), false, true
	}
	date, clock, _ := strings.Cut(strings.Replace(strings.ToUpper(text), "T", " ", 1), " ")
	clock = strings.ReplaceAll(clock, " ", "")
	for _, dateLayout := range []string{"2006-1-2", "2006/1/2", "2.1.2006"} {
		for _, clockLayout := range []string{"15:04:05", "", "15:04:05Z07", "15:04:05Z07:00", "15:04:05Z0700", "15:04", "15:04Z07:00"} {
			t, err := time.Parse(dateLayout+"T"+clockLayout, date+"T"+clock)
			if err != nil {
				continue
			}
			if !strings.Contains(clockLayout, "Z") {
				t = wallclock.Local(t, zone)
			}
			return t, clock == "", true
		}
	}
	return time.Time{}, false, false
}
