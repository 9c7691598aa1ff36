package probe

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/tokrec/tokrec/internal/plain"
)

const (
	maxStallProbes = 1000

	errNoStreamText reason = "the server streams no text, so there are no gaps to measure"
)

// StallOptions describe a stall.
type StallOptions struct {
	Model      string
	Words      int           // of the long prompt; 0 for 90,000. It is cut to fit its share of the context
	Probes     int           // short requests that follow the long prompt
	ProbeEvery time.Duration // before each of them, in real time
	SecondLong bool          // add a prompt half as long, about half-way through the prefill
	Timeout    time.Duration // of the whole, which the caller applies; 0 for an hour
}

// Stall sends a long prompt while a stream is generating, and measures how the
// stream and later short requests are held up. Unless ctx ends first, every
// request is read to its end. With an error, only the result's Cost is set.
func Stall(ctx context.Context, s Server, o StallOptions) (StallResult, error) {
	if o.Words < 0 || o.Words > maxStallWords {
		return StallResult{}, fmt.Errorf("the long prompt must have 1 to %s words", plain.Int(maxStallWords))
	}
	if o.Probes < 0 || o.Probes > maxStallProbes {
		return StallResult{}, fmt.Errorf("there must be 0 to %s short requests", plain.Int(maxStallProbes))
	}
	if err := checkLoaded(ctx, s, o.Model); err != nil {
		return StallResult{}, err
	}
	st := stall{server: s, options: o}
	plan, err := st.plan(ctx)
	if err == nil {
		err = st.measure(ctx, plan)
	}
	if err != nil {
		return StallResult{Cost: st.result.Cost}, err
	}
	return st.result, nil
}

type stall struct {
	server  Server
	options StallOptions
	began   time.Time // when the long prompt was sent

	costMu sync.Mutex // guards result.Cost; each other field has one writer
	result StallResult
}

func (st *stall) measure(ctx context.Context, plan stallPlan) error {
	var (
		background sync.WaitGroup
		streams    [][]time.Time
		streamErr  error
	)
	// Ending these two stops new requests, and lets those under way finish.
	streaming, stopStreaming := context.WithCancel(ctx)
	defer stopStreaming()
	probing, stopProbing := context.WithCancel(ctx)
	defer stopProbing()

	flowing := make(chan struct{})
	signalFlowing := sync.OnceFunc(func() { close(flowing) })
	background.Go(func() {
		defer signalFlowing()
		streams, streamErr = st.keepStreaming(ctx, streaming, plan.streamTokens, signalFlowing)
		if streamErr != nil {
			stopProbing()
		}
	})
	<-flowing

	var promptErr error
	if probing.Err() == nil {
		st.began = st.server.Now()
		background.Go(func() { st.sendShortRequests(ctx, probing) })
		promptErr = st.sendLongPrompts(ctx, plan)
	}
	stopStreaming()
	if promptErr != nil {
		stopProbing()
	}
	background.Wait()
	if err := cmp.Or(promptErr, streamErr, explain(ctx, ctx.Err())); err != nil {
		return err
	}

	streamsMs := make([][]float64, len(streams))
	for i, chunks := range streams {
		for _, at := range chunks {
			streamsMs[i] = append(streamsMs[i], st.offsetMs(at))
		}
	}
	st.result.summarise(streamsMs)
	return nil
}

// keepStreaming runs one stream after another until wanted is done, and returns
// the times of their chunks. It calls flowing once the usual gap has been seen.
func (st *stall) keepStreaming(ctx, wanted context.Context, tokens int, flowing func()) ([][]time.Time, error) {
	var streams [][]time.Time
	seen := 0
	for wanted.Err() == nil {
		var chunks []time.Time
		result := st.run(ctx, Request{
			Prompt: "Write a long story about: " + RandomWords(shortWords), MaxTokens: tokens, IgnoreEOS: true,
			OnText: func(string) {
				if len(chunks) < tokens { // a server that overruns its limit gets no more memory
					chunks = append(chunks, st.server.Now())
				}
				seen++
				if seen == leadChunks {
					flowing()
				}
			},
		})
		if result.Err != nil {
			return nil, fmt.Errorf("the stream failed: %w", result.Err)
		}
		if result.TTFTMs == nil {
			return nil, errNoStreamText
		}
		streams = append(streams, chunks)
	}
	return streams, nil
}

func (st *stall) sendLongPrompts(ctx context.Context, plan stallPlan) error {
	var (
		second    sync.WaitGroup
		secondErr error
	)
	firstRunning, firstEnded := context.WithCancel(ctx)
	if plan.secondPrompt != "" {
		second.Go(func() {
			sleep(firstRunning, plan.secondAfter)
			st.result.SecondLongSentMs = new(st.offsetMs(st.server.Now()))
			result := st.run(ctx, Request{Prompt: plan.secondPrompt, MaxTokens: 1})
			st.result.SecondLongMs = new(prefillMs(result))
			secondErr = result.Err
		})
	}
	first := st.run(ctx, Request{Prompt: plan.prompt, MaxTokens: 1})
	firstEnded()
	second.Wait()
	if first.Err != nil {
		return fmt.Errorf("the long prompt failed: %w", first.Err)
	}
	if secondErr != nil {
		return fmt.Errorf("the second long prompt failed: %w", secondErr)
	}
	st.result.PrefillMs = prefillMs(first)
	st.result.Words = countWords(plan.prompt)
	st.result.PromptTokens = first.PromptTokens
	return nil
}

// prefillMs lasts until the first text, or until the answer ends if its one token had no text.
func prefillMs(r Result) float64 { return orZero(cmp.Or(r.TTFTMs, r.E2EMs)) }

// sendShortRequests keeps its pace however long each one waits, and sends no
// more once wanted is done.
func (st *stall) sendShortRequests(ctx, wanted context.Context) {
	var requests sync.WaitGroup
	defer requests.Wait()
	st.result.Probes = make([]ShortRequest, st.options.Probes)
	for i := range st.result.Probes {
		if !sleep(wanted, st.options.ProbeEvery) {
			return
		}
		sentMs := st.offsetMs(st.server.Now())
		requests.Go(func() {
			result := st.run(ctx, Request{Prompt: RandomWords(shortWords), MaxTokens: 4})
			st.result.Probes[i] = ShortRequest{SentMs: sentMs, TTFTMs: result.TTFTMs}
			if result.Err != nil {
				st.result.Probes[i].Error = new(result.Err.Error())
			}
		})
	}
}

// run sends one of the stall's requests and adds up its cost.
func (st *stall) run(ctx context.Context, r Request) Result {
	r.Model = st.options.Model
	r.Fresh = true
	result := runOnce(ctx, st.server, r)
	st.costMu.Lock()
	defer st.costMu.Unlock()
	st.result.Cost.Add(result.Cost)
	return result
}

func (st *stall) offsetMs(at time.Time) float64 { return milliseconds(at.Sub(st.began)) }
