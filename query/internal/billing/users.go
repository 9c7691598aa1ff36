package billing

import (
	"fmt"
	"slices"

	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/internal/wildcard"
)

func (m Match) namesUsers() bool { return m.User != "" || m.Team != "" }

// FitsUser reports whether an entry names a user, or their team. No pattern fits a missing name.
func (o *Owner) FitsUser(user, team string) bool {
	fits := func(pattern, name string) bool { return pattern == "" || name != "" && wildcard.Match(pattern, name) }
	fitsName, isForgotten := o.Forgotten[user]
	if !isForgotten {
		fitsName = fits(o.User, user)
	}
	return o.namesUsers() && fitsName && fits(o.Team, team)
}

// SharesOfUser returns the owners of what a user had of a model at a time, or nil if no entry names the user or the team.
func (s *Schedule) SharesOfUser(target, model, user, team string, atMs int64) []Share {
	terms, name := s.termsAt(target, atMs)
	holder := highest(terms, terms.Owners, atMs, func(o *Owner) bool { return o.FitsUser(user, team) && o.fits(name, model) })
	if holder == nil {
		return nil
	}
	return sharesOf(terms.Owners, holder)
}

// NamesUsers reports whether an owner that names a user or a team has begun by the end of a window.
func (s *Schedule) NamesUsers(window timerange.Range) bool {
	return s.anyOwner(window, func(o Owner) bool { return o.namesUsers() && o.From.UnixMilli() < window.UntilMs })
}

// OwnersOfUsers returns the entries that name a user or a team, and have begun.
func (t *Terms) OwnersOfUsers(nowMs int64) []Owner {
	return slices.DeleteFunc(slices.Clone(t.Owners), func(o Owner) bool { return !o.namesUsers() || o.From.UnixMilli() > nowMs })
}

// ReplaceUser makes the entries hold for a new name as they did for a user's, which they then no longer show.
func (t *Terms) ReplaceUser(name, replacement string) {
	for i := range t.Owners {
		switch o := &t.Owners[i]; {
		case isExact(o.User) && o.User == name:
			o.User = replacement
		case isGiven(o.User) && !isExact(o.User):
			if o.Forgotten == nil {
				o.Forgotten = map[string]bool{}
			}
			o.Forgotten[replacement] = wildcard.Match(o.User, name)
		}
	}
}

// checkUsers returns an error for a user or a team that two owners would each have whole.
func (t *Terms) checkUsers() error {
	for i, owner := range t.Owners {
		if !owner.namesUsers() || owner.Share != nil {
			continue
		}
		for _, other := range t.Owners[:i] {
			if other.equal(owner.Match) && other.Name != owner.Name {
				return fmt.Errorf("the owners %q and %q both have %s; give each a `share`, or the later one a `from`",
					other.Name, owner.Name, owner.Describe())
			}
		}
	}
	return nil
}
