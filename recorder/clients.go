package recorder

import (
	"context"
	"net/http"
	"sync"

	"github.com/tokrec/tokrec/internal/endpoint"
	"github.com/tokrec/tokrec/recorder/internal/fetch"
	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/store"
)

// clientPool holds one target's HTTP clients, one for each of its addresses.
type clientPool struct {
	// apiKey reads the target's key once.
	apiKey    func() (string, error)
	caFile    string
	userLabel string
	transport http.RoundTripper

	mutex sync.Mutex
	byKey map[string]*fetch.Client
}

func newClientPool(target Target, transport http.RoundTripper) *clientPool {
	return &clientPool{
		apiKey: sync.OnceValues(target.apiKey), caFile: target.CAFile, userLabel: target.UserLabel, transport: transport,
		byKey: map[string]*fetch.Client{},
	}
}

// readKey reports why the target's key cannot be used. Requests then go without one.
func (p *clientPool) readKey() error {
	_, err := p.apiKey()
	return err
}

// get returns the client for an address, which it makes at the first call.
func (p *clientPool) get(address endpoint.Address) (*fetch.Client, error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if client := p.byKey[address.Key()]; client != nil {
		return client, nil
	}
	key, _ := p.apiKey() // readKey reports the error
	client, err := fetch.NewClient(address, key, p.caFile, p.transport)
	if err != nil {
		return nil, err
	}
	client.UserLabel = p.userLabel
	p.byKey[address.Key()] = client
	return client, nil
}

// existing returns the client that gave an answer, by [observed.Answer.Address].
// It is nil for a saved scrape, and where no client could be made.
func (p *clientPool) existing(addressKey string) *fetch.Client {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.byKey[addressKey]
}

func (p *clientPool) close() {
	for _, client := range p.byKey {
		client.Close()
	}
}

// ask returns the answer of one address, within the target's timeout.
func (run *targetRun) ask(ctx context.Context, address endpoint.Address) observed.Answer {
	client, err := run.clients.get(address)
	if err != nil {
		status := observed.Status{State: store.Unreachable, Detail: err.Error(), NeedsPerson: true}
		return observed.Answer{Address: address.Key(), Status: status, Hints: run.history.Hints(address.Key())}
	}
	observeCtx, cancel := context.WithTimeout(ctx, run.input.timeout())
	defer cancel()
	answer := client.Observe(observeCtx, run.history.Hints(address.Key()))
	answer.Address = address.Key()
	// A log is that of one process, whatever answers at the address.
	hasLog := run.input.Log != "" || run.history.UsageIsLogged()
	if !hasLog && run.history.IsSurprisedBy(answer, run.recorder.now().UnixMilli()) {
		client.AskAgain(ctx, answer)
	}
	return answer
}
