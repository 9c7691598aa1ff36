// Package codec packs rows of whole numbers and text into checksummed blocks.
// docs/file-format.md specifies the bytes.
package codec

import (
	"encoding/binary"
	"errors"
	"slices"
)

// ErrMalformed is returned for bytes that this package did not write.
var ErrMalformed = errors.New("malformed data")

// groupLength values share a Rice parameter and a sum: few enough to follow the
// day's traffic and to decode at each cut, enough that those bytes do not matter.
const groupLength = 64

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
		dst, center = append(dst, modeDirect), 0
	}
	var buffer [groupLength]uint64
	var bits []byte
	for group := range slices.Chunk(values, groupLength) {
		var sum int64
		for i, v := range group {
			buffer[i], sum = uint64(v), sum+v-center
			if centered {
				buffer[i] = zigzag(v - center)
			}
		}
		k := bestParameter(buffer[:len(group)])
		if dst = append(dst, byte(k)); k != zeroGroup {
			bits = appendRice(bits[:0], buffer[:len(group)], k)
			dst = appendBytes(binary.AppendVarint(dst, sum), bits)
		}
	}
	return dst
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
