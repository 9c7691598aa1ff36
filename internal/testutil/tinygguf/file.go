package tinygguf

import (
	"encoding/binary"
	"math"
	"slices"
)

const (
	formatVersion  = 3
	alignmentBytes = 32
)

// The types of metadata values.
const (
	typeUint32  = 4
	typeInt32   = 5
	typeFloat32 = 6
	typeBool    = 7
	typeString  = 8
	typeArray   = 9
)

// The types of tensor elements.
const (
	elementFloat32 = 0
	elementFloat16 = 1
)

// file collects the three sections of a GGUF file.
type file struct {
	metadata, directory, data []byte
	entries, tensors          int
}

func (f *file) set(key string, valueType uint32, value []byte) {
	f.entries++
	f.metadata = append(appendUint32(appendString(f.metadata, key), valueType), value...)
}

func (f *file) setString(key, value string) { f.set(key, typeString, appendString(nil, value)) }

func (f *file) setUint(key string, value int) {
	f.set(key, typeUint32, appendUint32(nil, uint32(value)))
}

func (f *file) setArray(key string, itemType uint32, count int, items []byte) {
	f.set(key, typeArray, append(appendSize(appendUint32(nil, itemType), count), items...))
}

func (f *file) addVector(name string, values []float32) {
	f.beginTensor(name, elementFloat32, len(values))
	for _, v := range values {
		f.data = appendFloat32(f.data, v)
	}
}

func (f *file) addMatrix(name string, columns int, values []float32) {
	f.beginTensor(name, elementFloat16, columns, len(values)/columns)
	for _, v := range values {
		f.data = binary.LittleEndian.AppendUint16(f.data, float16(v))
	}
}

// beginTensor lists a tensor whose elements come next in f.data. The shape has
// the fastest-varying dimension first.
func (f *file) beginTensor(name string, elementType uint32, shape ...int) {
	f.tensors++
	f.data = aligned(f.data)
	f.directory = appendUint32(appendString(f.directory, name), uint32(len(shape)))
	for _, size := range shape {
		f.directory = appendSize(f.directory, size)
	}
	f.directory = appendSize(appendUint32(f.directory, elementType), len(f.data))
}

func (f *file) bytes() []byte {
	header := appendSize(appendSize(appendUint32([]byte("GGUF"), formatVersion), f.tensors), f.entries)
	return append(aligned(slices.Concat(header, f.metadata, f.directory)), aligned(f.data)...)
}

// float16 rounds v towards zero. v must be below 65536 in size.
func float16(v float32) uint16 {
	bits := math.Float32bits(v)
	exponent := int(bits>>23&0xff) - 127 + 15
	if exponent <= 0 {
		return 0
	}
	return uint16(bits>>16&0x8000) | uint16(exponent)<<10 | uint16(bits>>13&0x3ff)
}

func aligned(b []byte) []byte {
	return append(b, make([]byte, (alignmentBytes-len(b)%alignmentBytes)%alignmentBytes)...)
}

func appendUint32(b []byte, v uint32) []byte   { return binary.LittleEndian.AppendUint32(b, v) }
func appendFloat32(b []byte, v float32) []byte { return appendUint32(b, math.Float32bits(v)) }
func appendSize(b []byte, n int) []byte        { return binary.LittleEndian.AppendUint64(b, uint64(n)) }
func appendString(b []byte, s string) []byte   { return append(appendSize(b, len(s)), s...) }
