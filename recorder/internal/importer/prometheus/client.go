package prometheus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/recorder/internal/engine"
	"github.com/tokrec/tokrec/recorder/internal/fetch"
)

const checkURL = "give the URL that comes before /api/v1/query, such as http://prometheus:9090 or http://mimir:8080/prometheus"

// client asks one server for raw samples.
type client struct {
	server   *fetch.Client
	header   http.Header
	hasKey   bool
	timeout  time.Duration
	selector string
	parser   answerParser
}

// selectorFor returns a selector for all the metrics that are read, narrowed by label matchers in braces.
func selectorFor(match string) string {
	selector := `{__name__=~"` + strings.Join(append(engine.MetricNames(), upMetric), "|") + `"`
	if matchers := strings.Trim(match, "{} "); matchers != "" {
		selector += "," + matchers
	}
	return selector + "}"
}

// refusedError is a server's refusal of a query that it may accept for a shorter time.
type refusedError struct{ error }

// samples returns the series with their samples in (afterMs, untilMs]. They are valid until the next call.
func (c *client) samples(ctx context.Context, afterMs, untilMs int64) ([]rawSeries, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, c.timeout,
		fmt.Errorf("no whole answer came within %s; if the server is only busy, raise --timeout", c.timeout))
	defer cancel()
	response, err := c.newRequest(afterMs, untilMs).Send(ctx, c.server.HTTP)
	if refusal, ok := errors.AsType[*fetch.Refusal](err); ok {
		return nil, c.statusError(refusal)
	}
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), c.connectionError(err))
	}
	defer response.Body.Close()
	series, err := c.parser.parse(response.Body, afterMs, untilMs)
	if incomplete, ok := errors.AsType[*incompleteError](err); ok {
		return nil, fmt.Errorf("the server says that its answer may be incomplete: %s; run again when that has passed", c.quote(incomplete.warning))
	}
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	return series, nil
}

// newRequest asks for whole seconds and one more, because servers differ in
// whether a range includes its start. The parser drops the extra samples.
func (c *client) newRequest(afterMs, untilMs int64) fetch.Request {
	endSeconds := (untilMs + 999) / 1000
	form := url.Values{
		// An instant query for a range of a selector returns the samples as they are stored.
		"query": {fmt.Sprintf("%s[%ds]", c.selector, endSeconds-afterMs/1000+1)},
		"time":  {strconv.FormatInt(endSeconds, 10)},
		// These ask VictoriaMetrics and Thanos to fail rather than leave out a part of their storage.
		"deny_partial_response": {"1"},
		"partial_response":      {"false"},
		// Thanos would choose among two scrapers for each series by itself, and so give one scrape two times.
		"dedup": {"false"},
	}
	request := fetch.Request{URL: c.server.Address.BaseURL() + "/api/v1/query", Body: []byte(form.Encode()), Header: http.Header{}}
	maps.Copy(request.Header, c.header)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	// Compressing an answer takes a server longer than finding and sending it.
	request.Header.Set("Accept-Encoding", "identity")
	// A query changes nothing, so it may be sent again if a kept connection has been closed. The header is not sent.
	request.Header["Idempotency-Key"] = nil
	return request
}

func (c *client) connectionError(err error) error {
	if strings.Contains(err.Error(), "x509") {
		return fmt.Errorf("%s; for a private CA, give --ca-file", c.quote(err.Error()))
	}
	return fmt.Errorf("%s; check the URL, and that the server runs", c.quote(err.Error()))
}

func (c *client) statusError(refusal *fetch.Refusal) error {
	status := fetch.StatusText(refusal.StatusCode)
	// Some servers repeat the whole query in their reason.
	reason := strings.ReplaceAll(gjson.GetBytes(refusal.Body, "error").Str, strings.Join(engine.MetricNames(), "|"), "...")
	switch code := refusal.StatusCode; {
	case (code == http.StatusUnauthorized || code == http.StatusForbidden) && c.hasKey:
		return fmt.Errorf("the key was refused (%s); check TOKREC_API_KEY and --header", status)
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		return fmt.Errorf("the server wants a key or a tenant (%s); set TOKREC_API_KEY, or give --header", status)
	case code == http.StatusTooManyRequests:
		return fmt.Errorf("the server limits the rate of queries (%s); run again later", status)
	case refusesNamePatterns(reason):
		return fmt.Errorf("the server cannot select metrics by a pattern on __name__, which the import needs: %s; "+
			"import from a Prometheus that scrapes the same servers, or record them", c.quote(reason))
	case isParseError(reason):
		return fmt.Errorf("the server cannot parse the query: %s; write --match like '{cluster=\"a\"}'", c.quote(reason))
	case reason != "":
		return refusedError{fmt.Errorf("the server refused the query (%s): %s; if it is too large, narrow it with --match", status, c.quote(reason))}
	case code == http.StatusRequestEntityTooLarge || code == http.StatusUnprocessableEntity || code >= http.StatusInternalServerError:
		return refusedError{fmt.Errorf("the server answered %s; look at its log", status)}
	}
	return fmt.Errorf("the server answered %s; %s", status, checkURL)
}

// refusesNamePatterns knows the words of Google's managed Prometheus.
func refusesNamePatterns(reason string) bool {
	return strings.Contains(reason, "for the __name__ label") || strings.Contains(reason, "exact matcher on __name__")
}

// isParseError knows the words of Prometheus and of VictoriaMetrics. Any other server's are shown after a few shorter queries.
func isParseError(reason string) bool {
	return strings.Contains(reason, "parse error") || strings.Contains(reason, "unparsed data") || strings.Contains(reason, "cannot expand WITH")
}

// quote makes a server's text fit for a message: with no secret, and short.
func (c *client) quote(text string) string {
	const shortestSecret, longestQuote = 12, 300
	text = c.server.Redact(text)
	for _, values := range c.header {
		for _, value := range values {
			// The secret is the last word, after any scheme such as "Basic".
			if secret := value[strings.LastIndexByte(value, ' ')+1:]; len(secret) >= shortestSecret {
				text = strings.ReplaceAll(text, secret, "[header]")
			}
		}
	}
	if runes := []rune(text); len(runes) > longestQuote {
		text = string(runes[:longestQuote/2]) + " ... " + string(runes[len(runes)-longestQuote/2:])
	}
	return plain.Text(text)
}
