// Package gateway stores what gateways know of their users, as weights. It reads LiteLLM's
// metrics at each tick, and files of any other gateway's records. It never writes usage.
package gateway

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"math"
	"net/url"
	"strings"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"golang.org/x/text/unicode/norm"

	"github.com/tokrec/tokrec/internal/endpoint"
	"github.com/tokrec/tokrec/recorder/internal/observed"
)

// LiteLLM is the name of the engine.
const LiteLLM = "litellm"

// The metrics that are read.
const (
	promptMetric     = "litellm_input_tokens_metric_total"
	generationMetric = "litellm_output_tokens_metric_total"
	// deploymentMetric joins the label model_id to a server's address.
	deploymentMetric = "litellm_deployment_state"
	startTimeMetric  = "process_start_time_seconds"
)

const (
	// HeadBytes is how much of a body [IsLiteLLM] needs. LiteLLM's own metrics follow 2 kB of Python's.
	HeadBytes = 8 << 10

	maxBodyBytes = 256 << 20
	maxSeries    = 400_000
	maxUsers     = 10_000
	maxNameBytes = 256
	// maxTokens is far above any real count, and keeps sums of weights from overflowing.
	maxTokens = 1e12
	// chunkBytes is the longest line that is read, and about how much expfmt is given at a time.
	chunkBytes = 256 << 10
)

// IsLiteLLM reports whether a page of metrics is LiteLLM's, by its first [HeadBytes].
func IsLiteLLM(head []byte) bool {
	for line := range bytes.Lines(head) {
		if bytes.HasPrefix(bytes.TrimPrefix(line, []byte("# HELP ")), []byte("litellm_")) {
			return true
		}
	}
	return false
}

// CheckUserLabel refuses the labels that must never be stored.
func CheckUserLabel(label string) error {
	if strings.Contains(label, "email") || label == "hashed_api_key" {
		return fmt.Errorf("user_label cannot be %s, because e-mail labels and key hashes are never stored; "+
			"choose user, end_user or api_key_alias", label)
	}
	return nil
}

// ReadLiteLLM reads a page of metrics. userLabel, unless empty, names users ahead of the usual labels.
// whole says that the body is known to be complete, and so needs no final newline. No error quotes the body.
func ReadLiteLLM(body io.Reader, whole bool, userLabel string) (*observed.Gateway, error) {
	p := page{
		Gateway:   observed.Gateway{Engine: LiteLLM},
		userLabel: userLabel, addresses: map[string]string{}, users: map[string]bool{},
	}
	if err := eachChunk(body, whole, p.addChunk); err != nil {
		return nil, err
	}
	for i, deployment := range p.deployments {
		p.Counters[i].Address = p.addresses[deployment]
	}
	p.Users = len(p.users)
	return &p.Gateway, nil
}

// eachChunk passes on the lines of the metrics that are read. Nearly all
// of a body is histogram buckets, at which only a line's start is looked.
func eachChunk(body io.Reader, whole bool, add func(lines []byte) error) error {
	limited := &io.LimitedReader{R: body, N: maxBodyBytes + 1}
	reader := bufio.NewReaderSize(limited, chunkBytes)
	var chunk []byte
	for {
		line, err := reader.ReadSlice('\n')
		// A client chooses some labels. One that is too long must not hide the other users.
		for errors.Is(err, bufio.ErrBufferFull) {
			line = nil
			_, err = reader.ReadSlice('\n')
		}
		if isRead(line) {
			chunk = append(append(chunk, bytes.TrimSpace(line)...), '\n')
		}
		switch {
		case limited.N == 0:
			return errors.New("the gateway's answer is over 256 MiB; give it fewer labels, or import its users with `tokrec import --users`")
		case err == nil:
		case errors.Is(err, io.EOF) && (whole || len(line) == 0):
			return add(chunk)
		default:
			return errors.New("the answer was cut short")
		}
		if len(chunk) >= chunkBytes {
			if err := add(chunk); err != nil {
				return err
			}
			chunk = chunk[:0]
		}
	}
}

func isRead(line []byte) bool {
	for _, name := range [...]string{promptMetric, generationMetric, deploymentMetric, startTimeMetric} {
		if len(line) > len(name) && string(line[:len(name)]) == name {
			return line[len(name)] == '{' || line[len(name)] == ' '
		}
	}
	return false
}

// page is a page of metrics while it is read.
type page struct {
	observed.Gateway
	userLabel string
	// deployments has each counter's model_id, and addresses the address of each model_id.
	deployments []string
	addresses   map[string]string
	users       map[string]bool
}

func (p *page) addChunk(lines []byte) error {
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(lines))
	if err != nil {
		return errors.New("the answer has a series with malformed labels or a malformed value")
	}
	for _, series := range families[startTimeMetric].GetMetric() {
		p.StartedMs = int64(math.Round(series.GetUntyped().GetValue() * 1000))
	}
	for _, series := range families[deploymentMetric].GetMetric() {
		if address := addressKey(label(series, "api_base")); address != "" {
			p.addresses[label(series, "model_id")] = address
		}
	}
	for _, name := range []string{promptMetric, generationMetric} {
		for _, series := range families[name].GetMetric() {
			if err := p.addCounter(name, series); err != nil {
				return err
			}
		}
	}
	switch {
	case len(p.users) > maxUsers:
		return errors.New("the gateway shows over 10,000 users; choose a user_label that has fewer, such as team_alias")
	case len(p.Counters)+len(p.addresses) > maxSeries:
		return errors.New("the gateway shows over 400,000 series of tokens; give it fewer labels")
	}
	return nil
}

func (p *page) addCounter(name string, series *dto.Metric) error {
	value := series.GetUntyped().GetValue()
	isCount := value >= 0 && value <= maxTokens
	if !isCount {
		return fmt.Errorf("the counter %s is %v, which is no count of tokens", name, value)
	}
	digest := fnv.New64a()
	digest.Write([]byte(name))
	for _, pair := range series.GetLabel() {
		digest.Write([]byte("\x00" + pair.GetName() + "\x00" + pair.GetValue()))
	}
	counter := observed.UserCounter{
		ID:   digest.Sum64(),
		User: cmp.Or(label(series, p.userLabel), label(series, "user"), label(series, "api_key_alias")),
		Team: label(series, "team_alias"), Model: label(series, "model"),
	}
	if name == promptMetric {
		counter.PromptTokens = int64(math.Round(value))
	} else {
		counter.GenerationTokens = int64(math.Round(value))
	}
	p.Counters = append(p.Counters, counter)
	p.deployments = append(p.deployments, label(series, "model_id"))
	if counter.User != "" {
		p.users[counter.User] = true
	}
	return nil
}

// label returns a label's value as it can be stored, or "". LiteLLM writes a missing one as None.
func label(series *dto.Metric, name string) string {
	for _, pair := range series.GetLabel() {
		if value := pair.GetValue(); pair.GetName() == name && value != "None" {
			return norm.NFC.String(strings.ToValidUTF8(value[:min(len(value), maxNameBytes)], ""))
		}
	}
	return ""
}

// addressKey returns the key of an address, without any password or query, or "" if the text is no address.
func addressKey(text string) string {
	if u, err := url.Parse(text); err == nil && u.Host != "" {
		text = u.Scheme + "://" + u.Host + u.Path
	}
	address, err := endpoint.Parse(text)
	if err != nil {
		return ""
	}
	return address.Key()
}
