package codec

import "encoding/binary"

// reader takes varints and byte strings from a buffer. After the first one that
// does not fit it returns zeros, so that callers check failed only once.
type reader struct {
	data   []byte
	at     int
	failed bool
}

func (r *reader) rest() []byte { return r.data[r.at:] }

func (r *reader) fail() {
	r.at = len(r.data)
	r.failed = true
}

// unsigned reads a varint without a call to [binary.Uvarint]. That takes
// a third off the parsing of summaries, which is much of a long window's totals.
func (r *reader) unsigned() (v uint64) {
	data := r.data
	var shift uint
	for at := r.at; at < len(data) && shift < 64; at++ {
		v |= uint64(data[at]&0x7f) << shift
		if data[at] < 0x80 {
			r.at = at + 1
			return v
		}
		shift += 7
	}
	r.fail()
	return 0
}

func (r *reader) signed() int64 { return unzigzag(r.unsigned()) }

// count reads a number that may not exceed limit.
func (r *reader) count(limit int) int {
	v := r.unsigned()
	if v > uint64(limit) {
		r.fail()
		return 0
	}
	return int(v)
}

// listLength reads the length of a list whose items take at least a byte each.
func (r *reader) listLength() int { return r.count(len(r.rest())) }

func (r *reader) bytes() []byte {
	n := r.listLength()
	if n > len(r.rest()) {
		r.fail()
		return nil
	}
	r.at += n
	return r.data[r.at-n : r.at]
}

func appendCount(dst []byte, n int) []byte { return binary.AppendUvarint(dst, uint64(n)) }

func appendBytes[T string | []byte](dst []byte, b T) []byte {
	return append(appendCount(dst, len(b)), b...)
}
