package main

import (
	"encoding/binary"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tokrec/tokrec/internal/sim"
)

const defaultConfig = ".config/tokrec/config.toml"

// processFolder is an entry of a sandbox's made-up list of processes.
type processFolder struct {
	*sandbox
	path string
}

// addProcess lists a process of another user's.
func (s *sandbox) addProcess(id, parentID int, command string) processFolder {
	p := processFolder{s, filepath.Join("proc", strconv.Itoa(id))}
	p.write(p.path+"/cmdline", strings.ReplaceAll(command, " ", "\x00")+"\x00")
	p.write(p.path+"/stat", fmt.Sprintf("%d (a) b) S %d 0", id, parentID))
	return p
}

func (s *sandbox) link(name, target string) {
	s.t.Helper()
	path := filepath.Join(s.dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		s.t.Fatal(err)
	}
	if err := os.Symlink(target, path); err != nil {
		s.t.Fatal(err)
	}
}

// own makes the process the test's user's, on its network.
func (p processFolder) own() processFolder {
	network, err := os.Readlink("/proc/self/ns/net")
	if err != nil {
		p.t.Skip("this system does not tell a process's network:", err)
	}
	p.link(p.path+"/ns/net", network)
	return p
}

func (p processFolder) listen(port string) processFolder {
	number, _ := strconv.Atoi(port)
	loopback := binary.NativeEndian.Uint32([]byte{127, 0, 0, 1})
	p.write(p.path+"/net/tcp", fmt.Sprintf("sl local\n 0: %08X:%04X 00000000:0000 0A 0:0 0:0 0 0 0 77 1\n", loopback, number))
	p.link(p.path+"/fd/3", "socket:[77]")
	return p
}

func portOf(address string) string {
	parsed, _ := url.Parse(address) // a test server's address is valid
	return parsed.Port()
}

// addServer starts a simulated server, and lists it as a command with its port at the end.
func (s *sandbox) addServer(id int, config sim.Config, command string) (*sim.Listener, processFolder) {
	config.Now = time.Now
	server, err := sim.Listen(sim.New(config))
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(server.Stop)
	return server, s.addProcess(id, 1, command+" --port "+portOf(server.URL)).own().listen(portOf(server.URL))
}

// read returns "" for a file that does not exist.
func (s *sandbox) read(name string) string {
	content, _ := os.ReadFile(filepath.Join(s.dir, name))
	return string(content)
}

// setUp runs a setup that must succeed. A test's binary lies in a temporary folder, which takes --force.
func (s *sandbox) setUp(args ...string) string {
	s.t.Helper()
	return s.run(append([]string{"setup", "--yes", "--force"}, args...)...)
}

// wantWords looks for each part in a text, however that is wrapped.
func wantWords(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(strings.Join(strings.Fields(text), " "), part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func TestSetup_KeepsTheConfigsTextAndAddsOnlyWhatIsNew(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	const original = "\uFEFF# my notes\r\ncurrency = \"EUR\"\r\n\r\n[[api]]\r\nname = \"x\"\r\nprompt = 1\r\ngeneration = 2"
	s.write(defaultConfig, original)
	s.write("crontab", "0 0 * * * backup\n")
	llama, process := s.addServer(10, sim.Config{Engine: sim.LlamaCppOld}, "llama-server")
	wantWords(t, s.setUp(), "llama-"+portOf(llama.URL)+": llama.cpp at "+llama.URL, "Not exact: with no log", "`>>server.log 2>&1`")
	config, crontab := s.read(defaultConfig), s.read("crontab")
	if want := original + "\r\n\r\n[[target]]\r\nname = 'llama-" + portOf(llama.URL) + "'\r\nurl = '" + llama.URL + "'\r\n"; config != want {
		t.Errorf("the config is %q, want %q", config, want)
	}
	wantWords(t, crontab, "0 0 * * * backup */5 * * * * ", "config.toml # managed by tokrec")

	database := s.read("test.db")
	wantWords(t, s.run("setup"), "is in the config already. To make it exact", "Nothing is new")
	if s.read(defaultConfig) != config || s.read("crontab") != crontab || s.read("test.db") != database {
		t.Error("a second setup changed something")
	}

	process.link(process.path+"/fd/2", s.write("it's a.log", ""))
	s.addServer(11, sim.Config{Engine: sim.VLLM, APIKey: "sesame"}, "python vllm serve m --api-key sesame")
	out := s.setUp()
	wantWords(t, out, "Exact: each request is counted from the log", "Exact from now on")
	wantWords(t, s.read(defaultConfig), `[[target]] log = "`+s.dir+`/it's a.log" name = 'llama-`, "name = 'vllm-")
	if s.read("crontab") != crontab || strings.Contains(out+s.read(defaultConfig), "sesame") {
		t.Errorf("the crontab changed, or the key shows:\n%s", out)
	}
}

func TestSetup_ThatIsRefusedOrFailsChangesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		args    []string
		prepare func(*sandbox)
		status  int
		advice  string
	}{
		"no terminal":      {[]string{"--force"}, func(*sandbox) {}, 2, "add --yes"},
		"temporary binary": {[]string{"--yes"}, func(*sandbox) {}, 2, "go install"},
		"uneven interval":  {[]string{"--yes", "--force", "--every", "7m"}, func(*sandbox) {}, 2, "6m"},
		"no server":        {[]string{"--yes", "--force"}, func(s *sandbox) { s.env = append(s.env, "TOKREC_PROC=none") }, 2, "tokrec setup :8000"},
		"inline targets": {
			[]string{"--yes", "--force"}, func(s *sandbox) { s.write(defaultConfig, "target = []\n") }, 2, "cannot take these lines",
		},
		"database in the way": {[]string{"--yes", "--force"}, func(s *sandbox) { s.write("test.db", "a letter") }, 1, "test.db"},
		"crontab refuses":     {[]string{"--yes", "--force"}, refuseCrontabs, 1, "run `tokrec setup` again"},
		"crontab refuses, with a config": {[]string{"--yes", "--force"}, func(s *sandbox) {
			s.write(defaultConfig, "# mine")
			refuseCrontabs(s)
		}, 1, "as they were"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSandbox(t)
			s.addServer(10, sim.Config{}, "vllm serve m")
			c.prepare(s)
			config := s.read(defaultConfig)
			got := s.try(append([]string{"setup"}, c.args...)...)
			wantWords(t, got.stderr, c.advice)
			if got.status != c.status || s.read(defaultConfig) != config || s.read("crontab") != "" {
				t.Errorf("got %+v, the config %q and the crontab %q", got, s.read(defaultConfig), s.read("crontab"))
			}
		})
	}
}

// refuseCrontabs leaves the stand-in for crontab with no table, and unable to write one.
func refuseCrontabs(s *sandbox) { s.link("crontab", "no/such/folder") }

func TestSetup_ContactsOnlyAServerThatItSeesListening(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	bystander := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("%s was asked for", r.URL) }))
	defer bystander.Close()
	port := portOf(bystander.URL)
	s.addProcess(10, 1, "nginx --port "+port).own().listen(port)
	s.addProcess(11, 1, "vllm serve m --port "+port).own()
	got := s.try("setup", "--yes", "--force")
	wantWords(t, got.stdout, "vLLM does not listen where its flags say")

	foreign := s.addProcess(12, 1, "llama-server --port "+port)
	foreign.write(foreign.path+"/cgroup", "0::/system.slice/llama.service\n")
	contained := s.addProcess(13, 1, "sglang serve --port "+port).listen(port)
	contained.link(contained.path+"/ns/net", "net:[1]")
	s.addProcess(14, 12, "sh -c llama-server")
	s.addProcess(15, 14, "llama-server --port "+port).own().listen(port)
	got = s.try("setup", "--yes", "--force")
	wantWords(t, got.stdout, "SGLang runs in a container", "llama.cpp runs as another user",
		"tokrec setup llama-"+port+"="+bystander.URL+" --log journal:llama.service")
	if got.status != 2 || s.read(defaultConfig) != "" {
		t.Errorf("got %+v", got)
	}
}

func TestSetup_TakesOverWhatIsScheduled(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	local, _ := s.addServer(10, sim.Config{}, "vllm serve m")
	remote, _ := s.addServer(11, sim.Config{Engine: sim.LlamaCpp}, "elsewhere")
	given, _ := s.addServer(12, sim.Config{Engine: sim.SGLang}, "elsewhere")
	s.run("record", "brain="+local.URL)
	s.run("cron", "install", "--force", "--every", "10m", "attic="+remote.URL, "--log", s.write("attic.log", ""))
	s.setUp()
	s.setUp("cellar=" + given.URL)
	wantWords(t, s.read(defaultConfig),
		"name = 'attic' url = '"+remote.URL+"' log = '"+s.dir+"/attic.log'", "name = 'brain' url = '"+local.URL, "name = 'cellar' url = '"+given.URL)
	wantWords(t, s.read("crontab"), "*/10 ", "config.toml # managed by tokrec")
}

func TestSetup_TakesALogOnlyFromTheServersOwnFileOrJournal(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	shared := s.write("nohup.out", "")
	for id, errorsGoTo := range map[int]string{10: shared, 11: shared, 12: "/dev/null", 13: "socket:[5]", 14: "socket:[6]"} {
		_, p := s.addServer(id, sim.Config{Engine: sim.LlamaCpp, Seed: uint64(id)}, "llama-server")
		p.link(p.path+"/fd/2", errorsGoTo)
		p.write(p.path+"/environ", "JOURNAL_STREAM=9:5\x00")
		p.write(p.path+"/cgroup", fmt.Sprintf("0::/user.slice/user@1000.service/app.slice/llm%d.service\n", id))
	}
	// This only shows, and the PATH keeps it from the machine's journal.
	s.env = append(s.env, "PATH="+filepath.SplitList(os.Getenv("PATH"))[0])
	out := s.try("setup", "--force").stdout
	if wantWords(t, out, "Log: journal-user:llm13.service"); strings.Count(out, "Log: ") != 1 {
		t.Errorf("want one log in:\n%s", out)
	}
}

func TestSetup_PassesOverNoLogInSilence(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	first, process := s.addServer(10, sim.Config{Engine: sim.LlamaCpp}, "llama-server")
	second, _ := s.addServer(11, sim.Config{Engine: sim.LlamaCpp, Seed: 1}, "elsewhere")
	old, current := s.write("old.log", ""), s.write("new.log", "")
	wantWords(t, s.setUp("attic="+first.URL, "--log", old), "attic: llama.cpp at "+first.URL)
	if out := s.setUp("attic", "--log", old); strings.Contains(out, "out of date") {
		t.Errorf("the same log is taken for another:\n%s", out)
	}

	process.link(process.path+"/fd/2", current)
	wantWords(t, s.setUp(), "Its `log` there is "+old+", and not "+current)

	got := s.try("setup", "--yes", "--force", second.URL, "--log", old)
	if wantWords(t, got.stderr, "is the log of another server too"); got.status != 2 || strings.Contains(s.read(defaultConfig), second.URL) {
		t.Errorf("got %+v", got)
	}
}

func TestSetup_SchedulesThisProgramInPlaceOfAnotherTokrec(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.addServer(10, sim.Config{}, "vllm serve m")
	s.setUp()
	crontab := s.read("crontab")
	s.write("crontab", strings.Replace(crontab, strings.Fields(crontab)[5], "/bin/sh", 1))
	if s.setUp(); s.read("crontab") != crontab {
		t.Errorf("the crontab is %q, want %q", s.read("crontab"), crontab)
	}
}
