package users

import (
	"cmp"
	"slices"
)

// pot is what one model of one target served on one day, and who has it.
type pot struct {
	place
	untilMs int64
	served  Tokens
	// pieces are the slices' parts of served. There is one unless a tariff changes during the day.
	pieces []piece
	// weights are those that were placed here, and placed is their sum.
	weights partList
	placed  Tokens
}

type piece struct {
	slice  int
	served Tokens
}

// group is the claims of one day that fit the same pots.
type group struct {
	pots   []*pot
	claims []*claim
}

// divideDay places each claim in the pots that it fits, and then shares out each pot.
func (d *Division) divideDay(claims []claim, pots []*pot) {
	var groups []*group
	byPlace := map[place]*group{}
	for i := range claims {
		c := &claims[i]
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
			balance := d.balanceOf(c.target)
			balance.WeightTokens += c.tokens.Sum()
			balance.ExcessTokens += c.tokens.Sum()
		default:
			d.Unmatched[cmp.Or(c.address, c.model, "an unnamed model")] += c.tokens.Sum()
		}
	}
	// Claims with a choice of pots come last, and take the room that the others have left.
	slices.SortStableFunc(groups, func(a, b *group) int { return cmp.Compare(len(a.pots), len(b.pots)) })
	for _, g := range groups {
		g.place()
	}
	for _, p := range pots {
		d.shareOut(p)
	}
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

// place spreads the group's claims over its pots, in proportion to the
// room in each. What finds no room goes in proportion to what each served.
func (g *group) place() {
	if len(g.pots) == 1 { // as nearly always, which is worth a short cut
		g.pots[0].weights.reserve(len(g.claims))
		for _, c := range g.claims {
			g.pots[0].add(c.who, c.tokens)
		}
		return
	}
	prompts, generations := g.quotas(Prompt), g.quotas(Generation)
	for _, c := range g.claims {
		prompt, generation := draw(c.tokens[Prompt], prompts), draw(c.tokens[Generation], generations)
		for i, p := range g.pots {
			p.add(c.who, Tokens{prompt[i], generation[i]})
		}
	}
}

// quotas returns how many of the claimed tokens of a kind go to each pot.
func (g *group) quotas(kind int) []int64 {
	var claimed int64
	for _, c := range g.claims {
		claimed += c.tokens[kind]
	}
	var rooms, sizes []int64
	for _, p := range g.pots {
		rooms = append(rooms, max(p.served[kind]-p.placed[kind], 0))
		sizes = append(sizes, max(p.served[kind], 1))
	}
	quotas := apportion(min(claimed, sum(rooms)), rooms)
	for i, excess := range apportion(claimed-sum(quotas), sizes) {
		quotas[i] += excess
	}
	return quotas
}

func (p *pot) add(who *Who, tokens Tokens) {
	p.weights.add(who, tokens)
	p.placed.add(tokens)
}

// dues returns each weight's tokens of a kind, shrunk if they are more than was served, and last the unattributed tokens.
func (p *pot) dues(kind int) []int64 {
	sizes := make([]int64, len(p.weights.parts)+1)
	for i, weight := range p.weights.parts {
		sizes[i] = weight.Tokens[kind]
	}
	dues := apportion(min(p.served[kind], p.placed[kind]), sizes)
	for i, weight := range p.weights.parts {
		if weight.isNobody() {
			dues[i] = 0
		}
	}
	dues[len(dues)-1] = p.served[kind] - sum(dues)
	return dues
}

// shareOut gives each user their due of a pot, slice by slice, and adds the outcome to the target's balance.
func (d *Division) shareOut(p *pot) {
	balance := d.balanceOf(p.target)
	balance.ServedTokens += p.served.Sum()
	balance.WeightTokens += p.placed.Sum()
	balance.ExcessTokens += max(p.placed[Prompt]-p.served[Prompt], 0) + max(p.placed[Generation]-p.served[Generation], 0)

	promptsDue, generationsDue := p.dues(Prompt), p.dues(Generation)
	for _, piece := range p.pieces {
		prompts := draw(piece.served[Prompt], promptsDue)
		generations := draw(piece.served[Generation], generationsDue)
		cached := apportion(piece.served[Cached], prompts)
		portion := d.portionOf(p.place, piece.slice)
		portion.servedTokens += piece.served.Sum()
		for i, weight := range p.weights.parts {
			tokens := Tokens{prompts[i], generations[i], cached[i]}
			portion.add(weight.Who, tokens)
			balance.AttributedTokens += tokens.Sum()
		}
		if d.spec.CutsMs[piece.slice+1] <= p.untilMs {
			portion.indexes = nil // no later day adds to the slice
		}
	}
}
