package snapshot

import "math"

// decimal is digits × 10^exponent. A float64 would not do: it cannot tell
// 2^53 from 2^53+1, nor a large count from one with a fraction.
type decimal struct {
	digits   uint64
	exponent int
	negative bool
	inexact  bool // digits past the 18th, not all zero, were dropped
}

// scanNumber reads the JSON number at the start of text. With none, length is 0.
func scanNumber(text []byte) (d decimal, length int) {
	const full = 1e17
	i := 0
	if len(text) > 0 && text[0] == '-' {
		d.negative = true
		i++
	}
	start := i
	for ; i < len(text) && isDigit(text[i]); i++ {
		if d.digits < full {
			d.digits = d.digits*10 + uint64(text[i]-'0')
		} else {
			d.exponent++
			d.inexact = d.inexact || text[i] != '0'
		}
	}
	if i == start || text[start] == '0' && i > start+1 {
		return decimal{}, 0
	}
	if i+1 < len(text) && text[i] == '.' && isDigit(text[i+1]) {
		for i++; i < len(text) && isDigit(text[i]); i++ {
			if d.digits < full {
				d.digits = d.digits*10 + uint64(text[i]-'0')
				d.exponent--
			} else {
				d.inexact = d.inexact || text[i] != '0'
			}
		}
	}
	if i < len(text) && (text[i] == 'e' || text[i] == 'E') {
		exponent, length := scanExponent(text[i:])
		d.exponent += exponent
		i += length
	}
	return d, i
}

// scanExponent reads "e+12". With no digits, length is 0.
func scanExponent(text []byte) (exponent, length int) {
	i, sign := 1, 1
	if i < len(text) && (text[i] == '+' || text[i] == '-') {
		if text[i] == '-' {
			sign = -1
		}
		i++
	}
	for ; i < len(text) && isDigit(text[i]); i++ {
		// No line has enough digits to make up for a larger exponent.
		exponent = min(exponent*10+int(text[i]-'0'), 2*maxLineBytes)
		length = i + 1
	}
	return sign * exponent, length
}

func isDigit(c byte) bool { return c-'0' <= 9 }

// scaled returns the whole part of |d| × 10^power, or math.MaxInt64 where that
// is larger, and whether there is no fraction.
func (d decimal) scaled(power int) (n int64, whole bool) {
	digits, whole := d.digits, !d.inexact
	for power += d.exponent; power < 0 && digits > 0; power++ {
		whole = whole && digits%10 == 0
		digits /= 10
	}
	for ; power > 0 && digits > 0; power-- {
		if digits > math.MaxInt64/10 {
			return math.MaxInt64, whole
		}
		digits *= 10
	}
	return int64(digits), whole
}
