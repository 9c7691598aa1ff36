package endpoint

import (
	"errors"
	"net/url"
	"slices"
	"strings"
)

const (
	// engineMetricsPath is where SGLang's router merges the metrics of its workers.
	engineMetricsPath = "/engine_metrics"
	// federatePath is where Prometheus shows the latest samples of the series that match.
	federatePath = "/federate"
)

// metricsPage is a page of metrics other than /metrics, which an address names
// by ending in it. The zero value is none.
type metricsPage struct {
	path string
	// query holds the match[] parameters of /federate: sorted, and escaped only
	// as far as parsing them again needs, so that they stay readable.
	query string
}

var errFederateQuery = errors.New(`/federate needs match[] parameters and takes no others, as in /federate?match[]={job="vllm"}`)

// cutMetricsPage splits an address that ends in a page of metrics. It returns any other unchanged.
func cutMetricsPage(text string) (base string, page metricsPage, err error) {
	path, query, hasQuery := strings.Cut(text, "?")
	path = strings.TrimRight(path, "/")
	if base, ok := strings.CutSuffix(path, engineMetricsPath); ok && !hasQuery {
		return base, metricsPage{path: engineMetricsPath}, nil
	}
	base, ok := strings.CutSuffix(path, federatePath)
	if !ok || !hasQuery {
		return text, metricsPage{}, nil
	}
	var parameters []string
	for parameter := range strings.SplitSeq(query, "&") {
		// A plus stays a plus, since in a selector it is part of a regular expression.
		parameter, err := url.PathUnescape(parameter)
		if err != nil || !strings.HasPrefix(parameter, "match[]=") || parameter == "match[]=" {
			return "", metricsPage{}, errFederateQuery
		}
		parameters = append(parameters, strings.NewReplacer("%", "%25", "&", "%26").Replace(parameter))
	}
	slices.Sort(parameters)
	return base, metricsPage{path: federatePath, query: strings.Join(parameters, "&")}, nil
}

func (p metricsPage) String() string {
	if p.query == "" {
		return p.path
	}
	return p.path + "?" + p.query
}

// requestURI returns the page with its query escaped in full.
func (p metricsPage) requestURI() string {
	if p.query == "" {
		return p.path
	}
	values := url.Values{}
	for parameter := range strings.SplitSeq(p.query, "&") {
		selector, _ := url.PathUnescape(strings.TrimPrefix(parameter, "match[]=")) // cutMetricsPage escaped it
		values.Add("match[]", selector)
	}
	return p.path + "?" + values.Encode()
}
