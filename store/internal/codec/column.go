// Package codec packs rows of whole numbers and text into checksummed blocks.
// docs/dev/file-format.md specifies the bytes.
package codec

import (
	"encoding/binary"
	"errors"
	"slices"
)

// ErrMalformed is returned for bytes that this package did not write.
var ErrMalformed = errors.New("malformed data")

// groupLength is how many values share a Rice parameter and a sum. That is few
// enough to follow the day's traffic and to decode at each cut, and enough to
// make those bytes negligible. A group's mask of rows fits in a uint64.
const groupLength = 64

// The modes say how a column's values were made non-negative before Rice coding.
const (
	modeDirect   = 0
	modeCentered = 1
)

// A group's first byte is its Rice parameter, that plus sparseGroup, or zeroGroup.
const (
	// sparseGroup marks a group that has a mask of its non-zero rows, and codes only those.
	sparseGroup = 64
	// zeroGroup marks a group in which every value is the column's center.
	zeroGroup = 255
	maskBytes = 8
)

// appendValues appends the code of a column that is not constant.
func appendValues(dst []byte, values []int64) []byte {
	center := roughMedian(values)
	lowest := slices.Min(values)
	centered := lowest < 0 || lowest > center/2
	if centered {
		dst = append(dst, modeCentered)
		dst = binary.AppendVarint(dst, center)
	} else {
		center = 0
		dst = append(dst, modeDirect)
	}

	var buffer [groupLength]uint64
	for group := range slices.Chunk(values, groupLength) {
		var sum int64
		for i, v := range group {
			sum += v - center
			buffer[i] = uint64(v)
			if centered {
				buffer[i] = zigzag(v - center)
			}
		}
		dst = appendGroup(dst, buffer[:len(group)], sum)
	}
	return dst
}

// appendGroup appends a group, as a sparse one if that is shorter. It is for an
// idle server's many zeros, each of which would otherwise cost the whole parameter.
func appendGroup(dst []byte, group []uint64, sum int64) []byte {
	var mask uint64
	nonZero := make([]uint64, 0, groupLength)
	for i, u := range group {
		if u != 0 {
			mask |= 1 << i
			nonZero = append(nonZero, u-1)
		}
	}
	if mask == 0 {
		return append(dst, zeroGroup)
	}

	parameter, lengthBits := bestParameter(group)
	kind := byte(parameter)
	body := make([]byte, 0, 4*groupLength)
	if len(nonZero) < len(group) {
		if sparseParameter, sparseBits := bestParameter(nonZero); sparseBits+8*maskBytes < lengthBits {
			parameter = sparseParameter
			kind = byte(parameter) + sparseGroup
			group = nonZero
			body = binary.LittleEndian.AppendUint64(body, mask)
		}
	}
	dst = append(dst, kind)
	dst = binary.AppendVarint(dst, sum)
	return appendBytes(dst, appendRice(body, group, parameter))
}

// roughMedian returns the median of nine evenly spaced values.
func roughMedian(values []int64) int64 {
	var sample [9]int64
	for i := range sample {
		sample[i] = values[(2*i+1)*len(values)/(2*len(sample))]
	}
	slices.Sort(sample[:])
	return sample[len(sample)/2]
}

// zigzag maps 0, -1, 1, -2 to 0, 1, 2, 3, and unzigzag maps them back.
func zigzag(v int64) uint64   { return uint64(v<<1 ^ v>>63) }
func unzigzag(u uint64) int64 { return int64(u>>1) ^ -int64(u&1) }
