// Package codec packs rows of whole numbers and text into checksummed blocks.
// docs/file-format.md specifies the bytes.
package codec

import (
	"encoding/binary"
	"errors"
	"math/bits"
	"slices"
)

// ErrMalformed is returned for bytes that this package did not write.
var ErrMalformed = errors.New("malformed data")

const (
	// groupLength values share one Rice parameter: few enough to follow the
	// day's traffic, enough that the parameter's six bits do not matter.
	groupLength   = 32
	parameterBits = 6
	// maxParameter keeps a value's code within one 57-bit load.
	maxParameter = 40
	zeroGroup    = 63
	// escapeZeros zero bits announce a value written with its own length.
	escapeZeros = 16
	lengthBits  = 7
)

// How a column's values were made non-negative before Rice coding.
const (
	modeDirect   = 0
	modeCentered = 1
)

// appendValues appends the code of a column that is not constant.
func appendValues(dst []byte, values []int64) []byte {
	center := roughMedian(values)
	lowest := slices.Min(values)
	centered := lowest < 0 || lowest > center/2
	if centered {
		dst = binary.AppendVarint(append(dst, modeCentered), center)
	} else {
		dst = append(dst, modeDirect)
	}
	w := bitWriter{bytes: dst}
	var buffer [groupLength]uint64
	for group := range slices.Chunk(values, groupLength) {
		for i, v := range group {
			buffer[i] = uint64(v)
			if centered {
				buffer[i] = zigzag(v - center)
			}
		}
		w.group(buffer[:len(group)])
	}
	return w.finish()
}

func roughMedian(values []int64) int64 {
	var sample [9]int64
	for i := range sample {
		sample[i] = values[(2*i+1)*len(values)/(2*len(sample))]
	}
	slices.Sort(sample[:])
	return sample[len(sample)/2]
}

func zigzag(v int64) uint64 { return uint64(v<<1 ^ v>>63) }

// bestParameter returns the Rice parameter that gives the shortest code.
func bestParameter(group []uint64) uint {
	var lengths int
	var union uint64
	for _, v := range group {
		lengths += bits.Len64(v)
		union |= v
	}
	if union == 0 {
		return zeroGroup
	}
	// The typical length ignores outliers; the best parameter is at or above it.
	k := uint(min(max(lengths/len(group)-1, 0), maxParameter))
	for cost := codeLength(group, k); k < maxParameter; k++ {
		next := codeLength(group, k+1)
		if next >= cost {
			break
		}
		cost = next
	}
	return k
}

func codeLength(group []uint64, k uint) (length uint) {
	for _, v := range group {
		if quotient := v >> k; quotient < escapeZeros {
			length += uint(quotient) + 1 + k
		} else {
			length += escapeZeros + lengthBits + uint(bits.Len64(v))
		}
	}
	return length
}

// bitWriter fills each byte from its lowest bit.
type bitWriter struct {
	bytes   []byte
	pending uint64
	count   uint
}

// write takes at most 57 bits.
func (w *bitWriter) write(v uint64, count uint) {
	w.pending |= v & (1<<count - 1) << w.count
	for w.count += count; w.count >= 8; w.count -= 8 {
		w.bytes = append(w.bytes, byte(w.pending))
		w.pending >>= 8
	}
}

func (w *bitWriter) group(values []uint64) {
	k := bestParameter(values)
	w.write(uint64(k), parameterBits)
	if k == zeroGroup {
		return
	}
	for _, v := range values {
		if quotient := v >> k; quotient < escapeZeros {
			w.write((v<<1|1)<<quotient, uint(quotient)+1+k)
			continue
		}
		length := uint(bits.Len64(v))
		w.write(uint64(length)<<escapeZeros, escapeZeros+lengthBits)
		w.write(v, min(length, 32))
		w.write(v>>32, length-min(length, 32))
	}
}

func (w *bitWriter) finish() []byte {
	w.write(0, 7)
	return w.bytes
}

// load returns at least 57 bits from a bit position, with zeros past the end.
func load(src []byte, position uint) uint64 {
	at := position / 8
	if at+8 <= uint(len(src)) {
		return binary.LittleEndian.Uint64(src[at:]) >> (position % 8)
	}
	var tail [8]byte
	copy(tail[:], src[min(at, uint(len(src))):])
	return binary.LittleEndian.Uint64(tail[:]) >> (position % 8)
}

// decodeValues fills values from what appendValues wrote.
func decodeValues(values []int64, src []byte) error {
	r := reader{rest: src}
	mode, center := r.count(modeCentered), int64(0)
	if mode == modeCentered {
		center = r.signed()
	}
	var position uint
	for group := range slices.Chunk(values, groupLength) {
		k := uint(load(r.rest, position) % (1 << parameterBits))
		position += parameterBits
		switch {
		case k == zeroGroup:
			clear(group)
		case k > maxParameter:
			return ErrMalformed
		default:
			position = decodeGroup(group, r.rest, position, k)
		}
	}
	if r.failed || (position+7)/8 != uint(len(r.rest)) {
		return ErrMalformed
	}
	if mode == modeCentered {
		for i, v := range values {
			values[i] = center + (int64(uint64(v)>>1) ^ -(v & 1))
		}
	}
	return nil
}

func decodeGroup(group []int64, src []byte, position, k uint) uint {
	k &= 63 // spares the compiler its checks for oversized shifts
	mask := uint64(1)<<k - 1
	var word uint64
	var available uint
	for i := range group {
		if available < escapeZeros+k {
			word, available = load(src, position), 57
		}
		quotient := uint(bits.TrailingZeros64(word | 1<<escapeZeros))
		if quotient < escapeZeros {
			word >>= (quotient + 1) & 63
			group[i] = int64(uint64(quotient)<<k | word&mask)
			word >>= k
			position += quotient + 1 + k
			available -= quotient + 1 + k
			continue
		}
		length := uint(load(src, position+escapeZeros) % (1 << lengthBits))
		position += escapeZeros + lengthBits
		v := load(src, position)%(1<<32) | load(src, position+32)<<32
		group[i] = int64(v & (1<<length - 1))
		position += length
		available = 0
	}
	return position
}
