package codec

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"iter"
)

const (
	magic         = "\x89TKR"
	lengthSize    = 4
	checksumSize  = 4
	envelopeFixed = len(magic) + lengthSize + checksumSize
)

// ErrChecksum is returned for a value that is not what was written under its key.
var ErrChecksum = errors.New("a checksum does not match")

// Envelope wraps every value in the file. It repeats its key and gives its own
// length, so that it can be found and trusted without the pages around it.
type Envelope struct {
	Key []byte
	// Serial is the transaction that wrote it: of two copies, the one with the higher serial is the newer.
	Serial  uint64
	Payload []byte
}

// Encode returns the bytes to store under e.Key.
func (e Envelope) Encode() []byte {
	b := make([]byte, len(magic)+lengthSize, envelopeFixed+2*binary.MaxVarintLen64+len(e.Key)+len(e.Payload))
	copy(b, magic)
	b = binary.AppendUvarint(b, e.Serial)
	b = appendBytes(b, e.Key)
	b = append(b, e.Payload...)
	binary.LittleEndian.PutUint32(b[len(magic):], uint32(len(b)+checksumSize))
	return binary.LittleEndian.AppendUint32(b, crc32.ChecksumIEEE(b))
}

// Unwrap returns the payload of a value found under key. It points into value.
func Unwrap(key, value []byte) ([]byte, error) {
	e, length := parseEnvelope(value)
	if length == 0 || length != len(value) || !bytes.Equal(e.Key, key) {
		return nil, ErrChecksum
	}
	return e.Payload, nil
}

// Find yields every intact envelope in raw bytes, such as a damaged file's.
func Find(raw []byte) iter.Seq[Envelope] {
	return func(yield func(Envelope) bool) {
		for rest := raw; ; {
			at := bytes.Index(rest, []byte(magic))
			if at < 0 {
				return
			}
			e, length := parseEnvelope(rest[at:])
			if length > 0 && !yield(e) {
				return
			}
			rest = rest[at+max(length, 1):]
		}
	}
}

// parseEnvelope reads the envelope that b begins with; its length is 0 if there is none.
func parseEnvelope(b []byte) (Envelope, int) {
	if len(b) < envelopeFixed || string(b[:len(magic)]) != magic {
		return Envelope{}, 0
	}
	length := int64(binary.LittleEndian.Uint32(b[len(magic):]))
	if length < int64(envelopeFixed) || length > int64(len(b)) {
		return Envelope{}, 0
	}
	checked := b[:length-checksumSize]
	if crc32.ChecksumIEEE(checked) != binary.LittleEndian.Uint32(b[len(checked):]) {
		return Envelope{}, 0
	}
	r := reader{data: checked[len(magic)+lengthSize:]}
	e := Envelope{Serial: r.unsigned(), Key: r.bytes()}
	if r.failed {
		return Envelope{}, 0
	}
	e.Payload = r.rest()
	return e, int(length)
}
