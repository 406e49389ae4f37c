package report

import (
	"cmp"
	"slices"
	"strings"
)

// Group is all the problems of one kind.
type Group struct {
	Kind Kind `json:"kind"`
	// Count may be more than the Problems, since a record keeps only so many of a kind.
	Count int `json:"count"`
	// Bulk are the commands that take on many of them at once.
	Bulk     []string  `json:"bulk,omitempty"`
	Problems []Problem `json:"-"`
}

// First returns no more than so many of the problems.
func (g Group) First(most int) []Problem { return g.Problems[:min(len(g.Problems), most)] }

// Beyond counts those that First leaves out.
func (g Group) Beyond(most int) int { return g.Count - len(g.First(most)) }

// Grouped sorts problems by kind, worst first. Omitted counts those that are not among them.
func Grouped(problems []Problem, omitted map[Kind]int) []Group {
	groups := []Group{}
	for _, p := range problems {
		i := slices.IndexFunc(groups, func(g Group) bool { return g.Kind == p.Kind })
		if i < 0 {
			i = len(groups)
			groups = append(groups, Group{Kind: p.Kind, Count: omitted[p.Kind]})
		}
		groups[i].Count++
		groups[i].Problems = append(groups[i].Problems, p)
	}
	for i, g := range groups {
		if g.Count > 1 {
			groups[i].Bulk = bulkCommands(g.Problems)
		}
	}
	slices.SortFunc(groups, func(a, b Group) int {
		return cmp.Compare(slices.Index(worstFirst, a.Kind), slices.Index(worstFirst, b.Kind))
	})
	return groups
}

// forAll are the commands that are about everything if they are given no subject. A stop has its own reason, and a
// forced subscribe its own doubt, so neither is undone in bulk.
var forAll = []string{
	"operator reconcile", "operator missed", "operator renew", "operator renew --subscribe", "operator renew --dedupe",
}

func bulkCommands(problems []Problem) (commands []string) {
	for _, p := range problems {
		command := strings.TrimSuffix(p.Next, " "+p.Subject.Name)
		if slices.Contains(forAll, command) && !slices.Contains(commands, command) {
			commands = append(commands, command)
		}
	}
	return commands
}
