package codec

import (
	"encoding/binary"
	"math/bits"
)

// A value's Rice code with the parameter k is value>>k zero bits, a one bit, and the value's lowest k bits.
const (
	// maxParameter keeps a value's code within one 57-bit load.
	maxParameter = 40
	// escapeZeros zero bits announce an outlier. Its length follows in escapeLengthBits, and then its bits.
	escapeZeros      = 16
	escapeLengthBits = 7
)

// bestParameter returns the Rice parameter that gives the shortest code, and that code's length.
func bestParameter(values []uint64) (k, lengthBits uint) {
	var lengths int
	for _, v := range values {
		lengths += bits.Len64(v)
	}
	// The mean length ignores outliers, and the best parameter is at or above it.
	k = uint(min(max(lengths/len(values)-1, 0), maxParameter))
	lengthBits = codeLength(values, k)
	for k < maxParameter {
		next := codeLength(values, k+1)
		if next >= lengthBits {
			break
		}
		k++
		lengthBits = next
	}
	return k, lengthBits
}

func codeLength(values []uint64, k uint) (lengthBits uint) {
	for _, v := range values {
		if quotient := v >> k; quotient < escapeZeros {
			lengthBits += uint(quotient) + 1 + k
		} else {
			lengthBits += escapeZeros + escapeLengthBits + uint(bits.Len64(v))
		}
	}
	return lengthBits
}

// bitWriter fills each byte from its lowest bit.
type bitWriter struct {
	bytes       []byte
	pending     uint64
	pendingBits uint
}

// write adds the lowest count bits of v, at most 57.
func (w *bitWriter) write(v uint64, count uint) {
	w.pending |= v & (1<<count - 1) << w.pendingBits
	w.pendingBits += count
	for w.pendingBits >= 8 {
		w.bytes = append(w.bytes, byte(w.pending))
		w.pending >>= 8
		w.pendingBits -= 8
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
		w.write(uint64(length)<<escapeZeros, escapeZeros+escapeLengthBits)
		w.write(v, min(length, 32))
		w.write(v>>32, length-min(length, 32))
	}
	w.write(0, 7)
	return w.bytes
}

// loadBits returns at least 57 bits from a bit position, with zeros past the end.
func loadBits(src []byte, position uint) uint64 {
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
		word := loadBits(src, position)
		if quotient := uint(bits.TrailingZeros64(word | 1<<escapeZeros)); quotient < escapeZeros {
			values[i] = int64(uint64(quotient)<<k | word>>(quotient+1)&mask)
			position += quotient + 1 + k
			continue
		}
		length := uint(word >> escapeZeros % (1 << escapeLengthBits))
		position += escapeZeros + escapeLengthBits
		v := loadBits(src, position)%(1<<32) | loadBits(src, position+32)<<32
		values[i] = int64(v & (1<<length - 1))
		position += length
	}
	return position
}
