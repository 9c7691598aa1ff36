package observed

// Gateway is what a gateway shows of its users. It holds no usage, and the counting rules never see it.
type Gateway struct {
	Engine string
	// StartedMs is 0 if the gateway shows no start time.
	StartedMs int64
	// Users is how many names the counters have.
	Users    int
	Counters []UserCounter
}

// UserCounter is one series of a gateway. Only one of its two counts is set.
type UserCounter struct {
	// ID is a digest of the series' name and labels, which are not kept: some are e-mail addresses or hashes of keys.
	ID         uint64
	User, Team string
	// Address is the key of the address to which the requests were sent, or empty if the gateway does not tell.
	Address, Model                 string
	PromptTokens, GenerationTokens int64
}
