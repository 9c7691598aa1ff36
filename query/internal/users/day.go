package users

import (
	"cmp"
	"slices"
)

// pot is what one model of one target served on one day, and who has it.
type pot struct {
	place
	served Tokens
	// parts are the weights that were placed here, and in the end what is left of them after shrinking.
	parts []Part
	// placed is the sum of those weights, and indexes says where each user is in parts.
	placed  Tokens
	indexes map[*Who]int
	// left holds, for each kind of token, what has not been taken of each part, and last of the unattributed tokens.
	left [2][]int64
}

// group is the claims of one day that fit the same pots.
type group struct {
	pots   []*pot
	claims []claim
}

// divideDay places each claim in the pots that it fits, and then shrinks the parts of the pots that overflow.
func (d *Division) divideDay(claims []claim, pots []*pot) {
	var groups []*group
	byPlace := map[place]*group{}
	for _, c := range claims {
		g := byPlace[c.place]
		if g == nil {
			g = &group{pots: potsOf(c.place, pots)}
			byPlace[c.place] = g
			groups = append(groups, g)
		}
		switch {
		case len(g.pots) > 0:
			g.claims = append(g.claims, c)
		case c.target != "":
			d.balanceOf(c.target).ExcessTokens += c.tokens.Sum()
		default:
			d.Unmatched[cmp.Or(c.address, c.model, "an unnamed model")] += c.tokens.Sum()
		}
	}
	// Claims with a choice of pots come last, and take the room that the others have left.
	slices.SortStableFunc(groups, func(a, b *group) int { return cmp.Compare(len(a.pots), len(b.pots)) })
	for _, g := range groups {
		g.place(Prompt)
		g.place(Generation)
	}
	for _, p := range pots {
		if len(p.parts) > 0 {
			p.settle(d.balanceOf(p.target))
		}
	}
}

func (d *Division) balanceOf(target string) *Balance {
	if d.Balances[target] == nil {
		d.Balances[target] = &Balance{}
	}
	return d.Balances[target]
}

// potsOf returns the pots that a weight fits: its model on its target, or else all
// models of its target. A weight with no target fits its model on any target.
func potsOf(weight place, pots []*pot) []*pot {
	var named, ofTarget []*pot
	for _, p := range pots {
		if p.target == weight.target {
			ofTarget = append(ofTarget, p)
		}
		if p.model == weight.model && (p.target == weight.target || weight.target == "") {
			named = append(named, p)
		}
	}
	if len(named) > 0 {
		return named
	}
	return ofTarget
}

// place spreads the group's claims of one kind of token over its pots, in
// proportion to the room in each. What finds no room goes in proportion to what each served.
func (g *group) place(kind int) {
	if len(g.pots) == 1 { // as nearly always, which is worth a short cut
		for _, c := range g.claims {
			g.pots[0].add(c.who, kind, c.tokens[kind])
		}
		return
	}
	var claimed int64
	for _, c := range g.claims {
		claimed += c.tokens[kind]
	}
	var rooms, sizes []int64
	for _, p := range g.pots {
		rooms = append(rooms, max(p.served[kind]-p.placed[kind], 0))
		sizes = append(sizes, max(p.served[kind], 1))
	}
	quotas := Apportion(min(claimed, sum(rooms)), rooms)
	for i, excess := range Apportion(claimed-sum(quotas), sizes) {
		quotas[i] += excess
	}
	for _, c := range g.claims {
		for i, tokens := range draw(c.tokens[kind], quotas) {
			g.pots[i].add(c.who, kind, tokens)
		}
	}
}

func (p *pot) add(who *Who, kind int, tokens int64) {
	if tokens == 0 {
		return
	}
	at, found := p.indexes[who]
	if !found {
		if p.indexes == nil {
			p.indexes = map[*Who]int{}
		}
		at = len(p.parts)
		p.indexes[who] = at
		p.parts = append(p.parts, Part{Who: who})
	}
	p.parts[at].Tokens[kind] += tokens
	p.placed[kind] += tokens
}

// settle shrinks the parts to what was served, where they are more, and adds the outcome to the target's balance.
func (p *pot) settle(balance *Balance) {
	p.indexes = nil
	for kind, served := range p.served {
		weights := make([]int64, len(p.parts))
		for i, part := range p.parts {
			weights[i] = part.Tokens[kind]
		}
		given := Apportion(min(served, p.placed[kind]), weights)
		for i, part := range p.parts {
			if part.isNobody() {
				given[i] = 0
			}
			p.parts[i].Tokens[kind] = given[i]
		}
		p.left[kind] = append(given, served-sum(given))
		balance.AttributedTokens += sum(given)
		balance.ExcessTokens += max(p.placed[kind]-served, 0)
	}
}
