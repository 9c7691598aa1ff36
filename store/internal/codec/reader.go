package codec

import "encoding/binary"

// reader takes varints and byte strings from a buffer. After the first thing
// that does not fit it gives zeros, so that callers check failed once.
type reader struct {
	rest   []byte
	failed bool
}

func (r *reader) fail() {
	r.rest, r.failed = nil, true
}

func (r *reader) unsigned() uint64 {
	v, n := binary.Uvarint(r.rest)
	if n <= 0 {
		r.fail()
		return 0
	}
	r.rest = r.rest[n:]
	return v
}

func (r *reader) signed() int64 {
	v := r.unsigned()
	return int64(v>>1) ^ -int64(v&1)
}

// count reads a number that may not exceed limit.
func (r *reader) count(limit int) int {
	v := r.unsigned()
	if v > uint64(limit) {
		r.fail()
		return 0
	}
	return int(v)
}

// items reads the length of a list whose items take a byte at least.
func (r *reader) items() int { return r.count(len(r.rest)) }

func (r *reader) bytes() []byte {
	n := r.items()
	if n > len(r.rest) {
		r.fail()
		return nil
	}
	taken := r.rest[:n]
	r.rest = r.rest[n:]
	return taken
}

func appendCount(dst []byte, n int) []byte { return binary.AppendUvarint(dst, uint64(n)) }

func appendBytes[T string | []byte](dst []byte, b T) []byte {
	return append(appendCount(dst, len(b)), b...)
}
