package codec

import (
	"encoding/binary"
	"math/bits"
)

const (
	// maxParameter keeps a value's code within one 57-bit load.
	maxParameter = 40
	// zeroGroup stands for the parameter of values that are all zero.
	zeroGroup = 255
	// escapeZeros zero bits announce a value written with its own length.
	escapeZeros = 16
	lengthBits  = 7
)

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

// appendRice appends the values' codes, padded to a whole byte.
func appendRice(dst []byte, values []uint64, k uint) []byte {
	w := bitWriter{bytes: dst}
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

// decodeRice fills values from a bit position, and returns the position after them.
func decodeRice(values []int64, src []byte, position, k uint) uint {
	k &= 63 // spares the compiler its checks for oversized shifts
	mask := uint64(1)<<k - 1
	for i := range values {
		word := load(src, position)
		if quotient := uint(bits.TrailingZeros64(word | 1<<escapeZeros)); quotient < escapeZeros {
			values[i] = int64(uint64(quotient)<<k | word>>(quotient+1)&mask)
			position += quotient + 1 + k
			continue
		}
		length := uint(word >> escapeZeros % (1 << lengthBits))
		position += escapeZeros + lengthBits
		v := load(src, position)%(1<<32) | load(src, position+32)<<32
		values[i] = int64(v & (1<<length - 1))
		position += length
	}
	return position
}
