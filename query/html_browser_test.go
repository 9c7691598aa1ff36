package query_test

import (
	"context"
	"encoding/json"
	"html"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// pageInspector shows the page at a phone's and a desktop's width, and writes down what it sees.
const pageInspector = `<!doctype html><meta charset="utf-8"><link rel="icon" href="data:,">
<iframe src="/page" width="340" height="600"></iframe><iframe src="/page" width="1100" height="600"></iframe>
<pre></pre>
<script>
onload = () => document.querySelector("pre").textContent = JSON.stringify([...document.querySelectorAll("iframe")].map(frame => {
	const page = frame.contentDocument, all = selector => [...page.querySelectorAll(selector)];
	const box = element => element.getBoundingClientRect(), style = element => frame.contentWindow.getComputedStyle(element);
	const isShown = element => box(element).width > 0;
	return {
		Dark: Number(style(page.documentElement).backgroundColor.match(/\d+/)[0]) < 64,
		Strangers: all("script, img, link, iframe").length,
		Model: all("section").find(s => s.firstChild.textContent == "Usage").querySelectorAll("tbody tr")[1].children[1].textContent,
		ScrollsSideways: [page.documentElement, ...all(".table")].some(e => e.scrollWidth > e.clientWidth),
		TableHeader: isShown(all("thead")[0]),
		ChartsAbreast: all("figure").filter(f => box(f).top == box(all("figure")[1]).top).length,
		BarsFillPlot: box(all(".bars")[0]).width > 0.95 * parseFloat(style(all(".plot")[0]).width),
		LabelsCollide: all(".plot").some(plot => [...plot.querySelectorAll("text.x")].filter(isShown)
			.some((label, i, labels) => i > 0 && box(label).left < box(labels[i-1]).right)),
	};
}));
</script>`

func findChromium(t *testing.T) string {
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	if os.Getenv("CI") == "true" {
		t.Fatal("chromium is not on PATH, and CI must run this test")
	}
	t.Skip("chromium is not on PATH")
	return ""
}

func TestPageInABrowser(t *testing.T) {
	chromium := findChromium(t)
	page := writePage(t, recordTroubledDay(t), pageRequest())
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// With no charset, as for a file: the page must name its own.
		w.Header().Set("Content-Type", "text/html")
		switch r.URL.Path {
		case "/":
			_, _ = io.WriteString(w, pageInspector)
		case "/page":
			_, _ = io.WriteString(w, string(page))
		default:
			t.Errorf("the page asked for %s", r.URL)
		}
	}))
	defer server.Close()

	// Chromium's helpers may write to its folder after it has ended, which would fail t.TempDir's clean-up.
	home, err := os.MkdirTemp("", "tokrec-chromium-")
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(home)
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
		"--user-data-dir=" + home, "--blink-settings=preferredColorScheme=0", "--dump-dom",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // it refuses to start as root otherwise
	}
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	browser := exec.CommandContext(ctx, chromium, append(args, server.URL)...)
	browser.Env = append(os.Environ(), "HOME="+home, "XDG_CONFIG_HOME="+home, "XDG_CACHE_HOME="+home)
	browser.WaitDelay = 10 * time.Second
	out, err := browser.CombinedOutput()
	seen := pagePart(out).all(`<pre>(.*?)</pre>`)
	if len(seen) != 1 {
		t.Fatalf("%v: %s", err, out)
	}

	type look struct {
		Model                                                           string
		Strangers, ChartsAbreast                                        int
		Dark, ScrollsSideways, TableHeader, BarsFillPlot, LabelsCollide bool
	}
	var got []look
	if err := json.Unmarshal([]byte(html.UnescapeString(string(seen[0]))), &got); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	want := []look{
		{Model: pageHostileModel, Dark: true, BarsFillPlot: true, ChartsAbreast: 1},
		{Model: pageHostileModel, Dark: true, BarsFillPlot: true, ChartsAbreast: 2, TableHeader: true},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("on a phone and a desktop (-want +got):\n%s", diff)
	}
}
