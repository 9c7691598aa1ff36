package billing

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/shopspring/decimal"
	"golang.org/x/text/unicode/norm"
)

// Share is one owner's part of some usage.
type Share struct {
	Owner   string
	Portion Portion
}

// Portion is a part of the range from 0 to 1. Owners take theirs one after the
// other, so that what rounding takes from one goes to the next. The nil Portion is the whole.
type Portion []fraction

type fraction struct{ from, until decimal.Decimal }

// Count returns the portion of a count. The portions of all owners add up to the count.
func (p Portion) Count(count int64) (part int64) {
	if p == nil || count == 0 {
		return count
	}
	whole := decimal.NewFromInt(count)
	for _, f := range p {
		part += whole.Mul(f.until).Round(0).IntPart() - whole.Mul(f.from).Round(0).IntPart()
	}
	return part
}

// Size returns the portion as a number from 0 to 1.
func (p Portion) Size() (size decimal.Decimal) {
	if p == nil {
		return decimal.NewFromInt(1)
	}
	for _, f := range p {
		size = size.Add(f.until.Sub(f.from))
	}
	return size
}

// sharesOf returns how usage is divided where an entry holds, which may be nil.
func sharesOf(owners []Owner, holder *Owner) (shares []Share) {
	if holder == nil {
		return []Share{{}}
	}
	if holder.Share == nil {
		return []Share{{Owner: holder.Name}}
	}
	var from decimal.Decimal
	for _, owner := range partnersOf(owners, holder.Match) {
		until := from.Add(*owner.Share)
		shares = append(shares, Share{owner.Name, Portion{{from, until}}})
		from = until
	}
	return shares
}

// partnersOf returns the entries that have the same match and beginning.
func partnersOf(owners []Owner, m Match) []Owner {
	return slices.DeleteFunc(slices.Clone(owners), func(o Owner) bool { return !o.equal(m) })
}

// checkShares returns an error unless each set of shares adds up to 1.
func (t *Terms) checkShares() error {
	for _, owner := range t.Owners {
		if owner.Share == nil {
			continue
		}
		if !owner.Share.IsPositive() {
			return fmt.Errorf("the share of the owner %q is %s; give a share above 0 and up to 1, such as 0.4", owner.Name, owner.Share)
		}
		var sum decimal.Decimal
		for _, partner := range partnersOf(t.Owners, owner.Match) {
			if partner.Share == nil {
				return fmt.Errorf("the owner %q has a share of %s, but %q has none; give each of them a share",
					owner.Name, owner.Describe(), partner.Name)
			}
			sum = sum.Add(*partner.Share)
		}
		if !sum.Equal(decimal.NewFromInt(1)) {
			return fmt.Errorf("the owners' shares of %s add up to %s; make them add up to 1", owner.Describe(), sum)
		}
	}
	return nil
}

// checkOwnerNames returns an error for two names that a person would read as one, since they would split a team's bill.
func (t *Terms) checkOwnerNames() error {
	spellings := map[string]string{}
	for _, owner := range t.Owners {
		key := strings.Map(foldLetter, norm.NFKC.String(owner.Name))
		other, isKnown := spellings[key]
		if isKnown && other != owner.Name {
			quote := strconv.Quote
			if norm.NFKC.String(other) == norm.NFKC.String(owner.Name) {
				quote = strconv.QuoteToASCII // they would look the same
			}
			return fmt.Errorf("the owners %s and %s differ only by case, spaces or Unicode form; "+
				"spell them alike if they are one, or give one another name", quote(other), quote(owner.Name))
		}
		spellings[key] = owner.Name
	}
	return nil
}

// foldLetter gives a letter in one case, and drops spaces and invisible characters.
func foldLetter(r rune) rune {
	if unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) {
		return -1
	}
	return unicode.ToLower(unicode.ToUpper(r))
}

// Describe names what an entry applies to, in the config's words.
func (m Match) Describe() string {
	var parts []string
	for _, key := range []struct{ name, pattern string }{{"user", m.User}, {"team", m.Team}, {"target", m.Target}, {"model", m.Model}} {
		if key.pattern != "" {
			parts = append(parts, fmt.Sprintf("%s %q", key.name, key.pattern))
		}
	}
	text := strings.Join(parts, " and ")
	if text == "" {
		text = "everything"
	}
	if !m.From.IsZero() {
		text += " from " + m.From.Format(time.DateOnly)
	}
	return text
}
