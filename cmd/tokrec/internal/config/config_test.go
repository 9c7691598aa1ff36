package config

import (
	"fmt"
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
log = "journal-user:llama.service"

[[target]]
name = "listed"
urls = ["gpu1:8000", "http://gpu2:8000/v1"]

[[target]]
url = "dns+http://qwen.llm.svc:8000"

[[target]]
name = "slurm"
file_sd = "targets/qwen*.json"

[[price]]
model = "Qwen/*"
from = 2026-11-01
prompt = 0.1234567890123456789
cached = 0.02
generation = 1000
hour = 7.20

[[owner]]
name = "research"
target = "模型"
from = 2026-07-01
share = 1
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
		"no seconds":          edited("2026-11-01", "2026-11-01 00:00", "2026-07-01", `"2026-07-01 00:00"`),
		"other quotes":        edited(`"EUR"`, "'EUR'", "cached", `"cached"`, "research", `r\u0065search`),
		"empty texts":         edited(`api_key_env`, "name = ''\napi_key_file = ''\napi_key_env"),
		"one pair of [ ]":     edited("[[owner]]", "[owner]"),
		"inline entries": "owner = [\n{name = 'research', target = '模型', from = 2026-07-01, share = 1},\n]\n" +
			strings.Split(everyKey, "[[owner]]")[0],
	}
}

func TestEveryKeyInEverySpelling(t *testing.T) {
	home := t.TempDir()
	folder := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	wantTargets := []recorder.Target{
		{
			Name: "模型", Address: "http://127.0.0.1:8001", Probe: true, Timeout: 90 * time.Second, MinInterval: 24 * time.Hour,
			APIKeyFile: filepath.Join(home, "keys", "brain"), CAFile: filepath.Join(folder, "ssl", "lab.pem"),
			Log: filepath.Join(filepath.Dir(folder), "llama.log"),
		},
		{Address: "unix://" + filepath.Join(folder, "llama.sock"), APIKeyEnv: "ATTIC_KEY", Log: "journal-user:llama.service"},
		{Name: "listed", Replicas: []string{"http://gpu1:8000", "http://gpu2:8000"}},
		{Address: "dns+http://qwen.llm.svc:8000"},
		{Name: "slurm", FileSD: filepath.Join(folder, "targets", "qwen*.json")},
	}
	price := func(digits string) *decimal.Decimal { return new(decimal.RequireFromString(digits)) }
	wantBilling := query.Billing{
		Currency: "EUR",
		Prices: []query.Price{{
			Match:  query.Match{Model: "Qwen/*", From: time.Date(2026, 10, 31, 23, 0, 0, 0, time.UTC)},
			Prompt: price("0.1234567890123456789"), Cached: price("0.02"), Generation: price("1000"), Hour: price("7.2"),
		}},
		Owners: []query.Ownership{{Match: query.Match{Target: "模型", From: time.Date(2026, 6, 30, 22, 0, 0, 0, time.UTC)}, Name: "research", Share: price("1")}},
	}
	for name, content := range spellings() {
		c, err := load(t, folder, content)
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		diff := cmp.Diff(wantTargets, c.Targets) + cmp.Diff(wantBilling.Currency, c.Billing.Currency) +
			cmp.Diff(wantBilling.Prices, c.Billing.Prices) + cmp.Diff(wantBilling.Owners, c.Billing.Owners)
		if diff != "" || c.Zone.String() != "Europe/Berlin" {
			t.Errorf("%s: zone %s, %v\n%s", name, c.Zone, c.BillingErr, diff)
		}
	}
}

const oneTarget = "[[target]]\nurl = ':1'\n"

// refusal is a file and what its error says after the file's name.
type refusal struct{ content, want string }

func refusals() []refusal {
	return []refusal{
		{"\ntime_zone = 'UTC'", `line 2: unknown key "time_zone"; the file has timezone`},
		{"bogus = []", `line 1: unknown key "bogus"`},
		{"timezone = 'CEST'", `timezone: there is no time zone "CEST"`},
		{"timezone = []", "line 1: timezone: it takes text"},
		{"timezone = {}", "line 1: timezone: it takes text"},
		{"currency = 5", "line 1: currency: it takes text"},
		{"target = [':1']", `line 1: target: the value has the wrong type; the file has`},
		{"[target]\nurl = ':1'\n[target]\nurl = ':2'", "line 3: target: it is given twice"},
		{oneTarget + "[[targets]]", `line 3: unknown key "targets"`},
		{oneTarget + "[[Target]]\nurl = ':2'", `unknown key "Target"; write it in lower case`},
		{oneTarget + "[target.tls]", `line 3: unknown key "target.tls"`},
		{oneTarget + "timezone = 'UTC'", `line 3: unknown key "timezone"; the file has timezone and currency at its top`},
		{oneTarget + "api_key = 'sk-secret'", `line 3: unknown key "api_key"; [[target]] takes name, url, urls, file_sd, probe, api_key_file`},
		{oneTarget + "URL = ':2'", `unknown key "URL"`},
		{oneTarget + "url = ':2'", "line 3: url: it is given twice"},
		{oneTarget + "timeout = 10", "line 3: timeout: it takes a duration"},
		{oneTarget + "timeout = '10'", `line 1: timeout: "10" is not a`},
		{oneTarget + "min_interval = '0s'", "line 1: min_interval: a duration must be above zero"},
		{oneTarget + "timeout = 10s", "line 3: a value is missing or is not in quotes"},
		{oneTarget + "probe = 'true'", "line 3: probe: it takes true or false"},
		{oneTarget + "name = “brain”", "line 3: a value is missing or is not in quotes"},
		{oneTarget + "name\u00a0= 'a'", "line 3: it has an invisible character (U+00A0)"},
		{oneTarget + "name =\u202f'a'", "line 3: it has an invisible character (U+202F)"},
		{oneTarget + "\u200bname = 'a'", "line 3: it has an invisible character (U+200B)"},
		{oneTarget + "name = 'a'\u00a0", "line 3: it has an invisible character (U+00A0)"},
		{oneTarget + "name = sk-secret", "line 3: a value is missing or is not in quotes"},
		{oneTarget + "name =", "line 3: a value is missing"},
		{oneTarget + "name = 'caf\xe9'", "line 3: the text is not UTF-8"},
		{oneTarget + `name = "a\tb"`, "line 1: name: the name"},
		{oneTarget + `name = "a`, "line 3: not valid TOML"},
		{oneTarget + `log = "C:\Users\me"`, "line 3: a backslash"},
		{oneTarget + "api_key_env = 'sk-secret'", "line 1: api_key_env: it takes the name of an environment variable"},
		{oneTarget + "api_key_env = '$KEY'", "line 1: api_key_env: it takes the name"},
		{oneTarget + "api_key_env = 'K'\napi_key_file = 'k'", "line 1: it has both"},
		{oneTarget + "[[target]]\nurl = 'http://127.0.0.1:1/v1'", "[[target]] at line 3: url: the address http://127.0.0.1:1 is given earlier"},
		{oneTarget + "name = 'a'\n[[target]]\nname = 'a'\nurl = ':2'", `line 4: name: an earlier target is named "a"`},
		{oneTarget + "[[target]]\nname = 'a'", "line 3: it has no url"},
		{"target = [\n{url = ':1'},\n{name = 'a'}]", "[[target]] number 2: it has no url"},
		{"[[target]]\nurl = 'http://me:sk-secret@host:1'", "line 1: url: an address takes no password"},
		{"[[target]]\rurl = ':1'\r", "line 1: a line ends in a carriage return"},
		{"[[price]]\nprompt = 0,2\n" + oneTarget + "probe = 1", "line 5: probe: it takes true or false"},

		{oneTarget + "urls = [':2']", "line 1: it has more than one of url, urls and file_sd"},
		{oneTarget + "[[target]]\nname = 'a'\nurls = [':2', ':1']", "line 3: urls: the address http://localhost:1 is given earlier"},
		{"[[target]]\nname = 'a'\nurls = [':2', ':2/v1']", "urls: the address http://localhost:2 is given earlier"},
		{"[[target]]\nname = 'a'\nurls = ':2'", "line 3: urls: it takes a list"},
		{"[[target]]\nname = 'a'\nurls = []", "it has no url"},
		{"[[target]]\nname = 'a'\nurls = ['dns+http://a:1']", "urls: a dns+ address is a list by itself"},
		{"[[target]]\nurls = [':2']", "it has replicas and no name"},
		{"[[target]]\nname = 'a'\nfile_sd = 'a[.json'", "file_sd: \"a[.json\" is not a pattern"},
		{"[[target]]\nname = 'a'\nfile_sd = 'a.json'\nlog = 'a.log'", "a log belongs to one server"},
		{"[[target]]\nurl = 'dns+http://a:1'\nlog = 'journal:a'", "a log belongs to one server"},
	}
}

func billingRefusals() []refusal {
	const price, owner = "[[price]]\nprompt = 1\n", "[[owner]]\nname = 'a'\n"
	return []refusal{
		{"[[prices]]\nprompt = 1", "prices"},
		{"[[Owner]]\nname = 'a'", "Owner"},
		{price + "cached = 0,20", "line 3: a comma follows"},
		{price + "cached = '0,20'", `[[price]] at line 1: cached: "0,20" is not a price`},
		{price + "cached = -1", `cached: "-1" is not a price`},
		{price + "cached = nan", `cached: "nan" is not a price`},
		{price + "cached = true", `cached: "true" is not a price`},
		{price + "cached = 1e99", `cached: "1e99" is not a price`},
		{price + "cached = 1e999999", "line 3: "},
		{price + "cached = [1]", "line 3: cached: it takes a number"},
		{price + "cached = {}", "line 3: cached: it takes a number"},
		{price + "hourly = 1", `line 3: unknown key "hourly"; [[price]] takes target, model, from, prompt, cached, generation, hour`},
		{price + "from = '01/02/2026'", `from: "01/02/2026" is not a date`},
		{price + "from = 'yesterday'", `from: "yesterday" is not a date`},
		{price + "from = 2026-02-30", "line 3: from: there is no such date"},
		{price + "from = 2026", `from: "2026" is not a date`},
		{price + "from = []", `from: "[]" is not a date`},
		{price + "[[price]]\ncached = 1", "line 3: it has none of prompt, generation and hour"},
		{price + "[[owner]]\nmodel = 'a'", "[[owner]] at line 3: it has no name"},
		{owner + "share = 40", `share: "40" is not a share`},
		{owner + "share = 0.4\n[[owner]]\nname = 'b'\nshare = 0.5", "add up to"},
		{owner + "share = 0", `share: "0" is not a share`},
		{owner + "share = 40%", "line 3: "},
	}
}

func (r refusal) check(t *testing.T, err error) {
	t.Helper()
	message := fmt.Sprint(err)
	if !strings.HasPrefix(message, "config.toml") || !strings.Contains(message, r.want) || strings.Contains(message, "secret") {
		t.Errorf("%q: got %v, want %s", r.content, err, r.want)
	}
}

func TestRefusalsNameThePlaceAndCauseButNoKey(t *testing.T) {
	for _, r := range refusals() {
		_, err := parse(source{"config.toml", r.content})
		r.check(t, err)
	}
}

func TestAMistakeInBillingLeavesTheTargets(t *testing.T) {
	for _, r := range billingRefusals() {
		c, err := parse(source{"config.toml", r.content + "\n" + oneTarget})
		if err != nil || len(c.Targets) != 1 || len(c.Billing.Prices) > 0 {
			t.Fatalf("%q: got %+v, %v", r.content, c, err)
		}
		r.check(t, c.BillingErr)
	}
}

func TestTheConfigsFolderIsNoPattern(t *testing.T) {
	folder := filepath.Join(t.TempDir(), "lab [1]")
	if err := os.Mkdir(folder, 0o700); err != nil {
		t.Fatal(err)
	}
	c, err := load(t, folder, "[[target]]\nname = 'a'\nfile_sd = '*.toml'")
	if err != nil {
		t.Fatal(err)
	}
	if found, err := filepath.Glob(c.Targets[0].FileSD); len(found) != 1 {
		t.Errorf("%s matches %q, %v", c.Targets[0].FileSD, found, err)
	}
}

func FuzzEveryRefusalNamesTheFile(f *testing.F) {
	for _, content := range spellings() {
		f.Add(content)
	}
	for _, r := range append(refusals(), billingRefusals()...) {
		f.Add(r.content)
	}
	f.Fuzz(func(t *testing.T, content string) {
		c, err := parse(source{"config.toml", content})
		if err == nil {
			err = c.BillingErr
		}
		if err != nil && !strings.HasPrefix(err.Error(), "config.toml") {
			t.Errorf("no file in %v", err)
		}
	})
}
