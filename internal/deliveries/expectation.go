package deliveries

import (
	"slices"

	"github.com/fhiroperator/fhir-operator/subscriptions"
)

// expectation is what a declared Subscription's versions are held against. One that meets either the declaration that
// was in force or the present one has lost nothing, so a changed manifest opens no gap.
type expectation struct {
	declared subscriptions.Declared
	track    Track
	// channels holds the working version's, if the server still has that.
	channels []subscriptions.Declared
}

func (e expectation) judge(live subscriptions.Live) standing {
	isWorking := live.ID == e.track.Working.ID && live.Version == e.track.Working.Version
	shares := func(d subscriptions.Declared) bool { return d.SharesChannel(live) }
	isOwn := func(criteria string) bool { return subscriptions.SameCriteria(criteria, live.Criteria) }
	includes := func(criteria string) bool { return subscriptions.Includes(live.Criteria, criteria) }
	criteria, queue := []string{e.track.Criteria, e.declared.Criteria}, live.Channel.Queue()
	switch hasChannel := isWorking || shares(e.declared) || slices.ContainsFunc(e.channels, shares); {
	case !hasChannel && queue != "" && queue != e.track.Queue && queue != e.declared.Channel.Queue():
		return standing{delivers: nothing, cause: Misrouted}
	case !hasChannel:
		return standing{delivers: perhaps, cause: Altered}
	case slices.ContainsFunc(criteria, isOwn):
		return standing{delivers: all, criteria: live.Criteria}
	case len(subscriptions.Flaws(live.Criteria)) > 0: // No search says what the matcher made of them.
		return standing{delivers: perhaps, cause: Narrowed}
	case slices.ContainsFunc(criteria, includes):
		return standing{delivers: more}
	}
	return standing{delivers: part, cause: Narrowed, criteria: live.Criteria}
}
