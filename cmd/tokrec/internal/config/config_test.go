package config

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	"github.com/shopspring/decimal"

	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/recorder"
)

const everyKey = `timezone = "Europe/Berlin"
currency = "EUR"

[[target]]
name = "模型"
url = "http://127.0.0.1:8001/v1/"
probe = true
api_key_file = "~/keys/brain"
ca_file = "ssl/lab.pem"
timeout = "1m30s"
min_interval = "1d"
log = "../llama.log"

[[target]]
url = "unix://llama.sock"
api_key_env = "ATTIC_KEY"

[[price]]
model = "Qwen/*"
from = 2026-11-01
prompt = 0.1234567890123456789
cached = 0.02
generation = 1000

[[owner]]
name = "research"
target = "模型"
from = 2026-07-01
`

func load(t *testing.T, folder, content string) (*Config, error) {
	t.Helper()
	path := filepath.Join(folder, "config.toml")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(path)
}

func inUTF16(text string, highFirst bool) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		if highFirst {
			unit = unit<<8 | unit>>8
		}
		out = append(out, byte(unit), byte(unit>>8))
	}
	return string(out)
}

func spellings() map[string]string {
	crlf := strings.ReplaceAll(everyKey, "\n", "\r\n")
	edited := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(everyKey) }
	return map[string]string{
		"plain":               everyKey,
		"byte-order mark":     "\uFEFF" + everyKey,
		"CRLF":                crlf,
		"UTF-16":              inUTF16("\uFEFF"+crlf, false),
		"UTF-16, big-endian":  inUTF16("\uFEFF"+crlf, true),
		"UTF-16 with no mark": inUTF16(everyKey, false),
		"blanks and comments": edited("\n", " # note\n\n\t"),
		"no last newline":     strings.TrimSpace(everyKey),
		"other key order":     edited("cached = 0.02\ngeneration = 1000", "generation = 1000\ncached = 0.02"),
		"numbers as strings":  edited("0.02", `"0.02"`, "1000", `" 1000 "`, "2026-11-01", `"2026-11-01"`),
		"other numbers":       edited("0.02", "2e-2", "1000", "+1_000"),
		"times of day":        edited("2026-11-01", "2026-11-01 00:00:00", "2026-07-01", "2026-06-30T22:00:00Z"),
		"other quotes":        edited(`"EUR"`, "'EUR'", "cached", `"cached"`, "research", `r\u0065search`),
		"empty texts":         edited(`api_key_env`, "name = ''\napi_key_file = ''\napi_key_env"),
		"one pair of [ ]":     edited("[[owner]]", "[owner]"),
		"inline entries": "owner = [\n{name = 'research', target = '模型', from = 2026-07-01},\n]\n" +
			strings.Split(everyKey, "[[owner]]")[0],
	}
}

func TestEveryKeyInEverySpelling(t *testing.T) {
	home, folder := t.TempDir(), t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	wantTargets := []recorder.Target{
		{
			Name: "模型", Address: "http://127.0.0.1:8001", Probe: true, Timeout: 90 * time.Second, MinInterval: 24 * time.Hour,
			APIKeyFile: filepath.Join(home, "keys", "brain"), CAFile: filepath.Join(folder, "ssl", "lab.pem"),
			Log: filepath.Join(filepath.Dir(folder), "llama.log"),
		},
		{Address: "unix://" + filepath.Join(folder, "llama.sock"), APIKeyEnv: "ATTIC_KEY"},
	}
	price := func(digits string) *decimal.Decimal { return new(decimal.RequireFromString(digits)) }
	wantBilling := query.Billing{
		Currency: "EUR",
		Prices: []query.Price{{
			Match:  query.Match{Model: "Qwen/*", From: time.Date(2026, 10, 31, 23, 0, 0, 0, time.UTC)},
			Prompt: price("0.1234567890123456789"), Cached: price("0.02"), Generation: price("1000"),
		}},
		Owners: []query.Ownership{{Match: query.Match{Target: "模型", From: time.Date(2026, 6, 30, 22, 0, 0, 0, time.UTC)}, Name: "research"}},
	}
	for name, content := range spellings() {
		c, err := load(t, folder, content)
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if diff := cmp.Diff(wantTargets, c.Targets) + cmp.Diff(wantBilling, c.Billing); diff != "" || c.Zone.String() != "Europe/Berlin" {
			t.Errorf("%s: zone %s\n%s", name, c.Zone, diff)
		}
	}
}

func refusals() [][2]string {
	const target, price = "[[target]]\nurl = ':1'\n", "[[price]]\nprompt = 1\n"
	return [][2]string{
		{"\ntime_zone = 'UTC'", `line 2: unknown key "time_zone"; the file has timezone`},
		{"timezone = 'CEST'", `line 1: timezone: there is no time zone "CEST"`},
		{"currency = 5", "line 1: currency: it takes text"},
		{"target = [':1']", `line 1: unknown key "target"`},
		{target + "[[targets]]", `line 3: unknown key "targets"`},
		{target + "[target.tls]", `line 3: unknown key "target.tls"`},
		{target + "timezone = 'UTC'", `line 3: unknown key "timezone"; the file has timezone and currency at its top`},
		{target + "api_key = 'sk-secret'", `line 3: unknown key "api_key"; [[target]] takes name, url, probe, api_key_file`},
		{target + "URL = ':2'", `line 3: unknown key "URL"`},
		{target + "url = ':2'", "line 3: url: it is given twice"},
		{target + "timeout = 10", "line 3: timeout: it takes a length of time"},
		{target + "timeout = '10'", `line 3: timeout: "10" is not a length of time`},
		{target + "min_interval = '0s'", "line 3: min_interval: a length of time must be above zero"},
		{target + "timeout = 10s", "line 3: a value is missing or is not in quotes"},
		{target + "probe = 'true'", "line 3: probe: it takes true or false"},
		{target + "name = “brain”", "line 3: a value is missing or is not in quotes"},
		{target + "name = sk-secret", "line 3: a value is missing or is not in quotes"},
		{target + "name =", "line 3: a value is missing"},
		{target + "name = 'caf\xe9'", "line 3: the text is not UTF-8"},
		{target + `name = "a\tb"`, "line 3: name: the name"},
		{target + `name = "a`, "line 3: not valid TOML"},
		{target + `log = "C:\Users\me"`, "line 3: a backslash"},
		{target + "api_key_env = 'sk-secret'", "line 3: api_key_env: it takes the name of an environment variable"},
		{target + "api_key_env = '$KEY'", "line 3: api_key_env: it takes the name"},
		{target + "api_key_env = 'K'\napi_key_file = 'k'", "line 1: this [[target]] has both"},
		{target + "[[target]]\nurl = 'http://127.0.0.1:1/v1'", "line 4: url: an earlier target has the address"},
		{target + "name = 'a'\n[[target]]\nname = 'a'", `line 5: name: an earlier target is named "a"`},
		{target + "[[target]]\nname = 'a'", "line 3: this [[target]] has no url"},
		{"target = [\n{url = ':1'},\n{name = 'a'}]", "line 3: this [[target]] has no url"},
		{"[[target]]\nurl = 'http://me:sk-secret@host:1'", "line 2: url: an address takes no password"},
		{"[[target]]\rurl = ':1'\r", "line 1: a line ends in a carriage return"},
		{price + "cached = 0,20", "line 3: a comma follows"},
		{price + "cached = '0,20'", `line 3: cached: "0,20" is not a price`},
		{price + "cached = -1", `line 3: cached: "-1" is not a price`},
		{price + "cached = nan", `line 3: cached: "nan" is not a price`},
		{price + "cached = 1e999999", "line 3: cached: "},
		{price + "cached = [1]", "line 3: cached: "},
		{price + "from = '01/02/2026'", `line 3: from: "01/02/2026" is not a date`},
		{price + "from = 'yesterday'", `line 3: from: "yesterday" is not a date`},
		{price + "from = 2026-02-30", `line 3: from: "2026-02-30" is not a date`},
		{price + "from = 2026", `line 3: from: "2026" is not a date`},
		{price + "[[price]]\ncached = 1", "line 3: this [[price]] has neither"},
		{price + "[[owner]]\nmodel = 'a'", "line 3: this [[owner]] has no name"},
	}
}

func TestRefusalsNameTheLineAndCauseButNoKey(t *testing.T) {
	folder := t.TempDir()
	for _, c := range refusals() {
		_, err := load(t, folder, c[0])
		if err == nil || !strings.Contains(err.Error(), "config.toml "+c[1]) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: got %v, want %s", c[0], err, c[1])
		}
	}
}

func FuzzEveryRefusalHasALine(f *testing.F) {
	for _, content := range spellings() {
		f.Add([]byte(content))
	}
	for _, c := range refusals() {
		f.Add([]byte(c[0]))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		err := (&Config{byAddress: map[string]int{}}).take(content)
		if placed, ok := errors.AsType[placedError](err); err != nil && (!ok || placed.line(content) < 1) {
			t.Errorf("no line in %v", err)
		}
	})
}
