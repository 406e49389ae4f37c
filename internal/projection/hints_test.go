package projection

import (
	"context"
	"slices"
	"testing"
)

func TestWhichHintsAreWorthARead(t *testing.T) {
	states := statesByTarget{
		{"live": {Version: 2}, "tombstone": {Version: 3, Deleted: true}, "in-one": {Version: 2}},
		{"live": {Version: 2}, "tombstone": {Version: 3, Deleted: true}},
	}
	for hint, want := range map[Hint]bool{
		{ID: "live"}:                                 true,
		{ID: "live", Version: 2}:                     false,
		{ID: "live", Version: 3}:                     true,
		{ID: "live", Version: 2, Deleted: true}:      true,
		{ID: "tombstone", Version: 2, Deleted: true}: false,
		{ID: "tombstone", Version: 4}:                true,
		{ID: "in-one", Version: 1}:                   true,
	} {
		if got := states.anyMayLack(hint); got != want {
			t.Errorf("%+v: %v", hint, got)
		}
	}
}

func TestAWriteIsCreditedToOneHintAndADeleteComesFirst(t *testing.T) {
	done := handled{
		outcomes: map[string]Outcome{"a": Tombstoned, "b": Applied, "c": SkippedGone},
		unread:   Unread{"d": context.Canceled},
	}
	hints := []Hint{{ID: "a"}, {ID: "a", Deleted: true}, {ID: "b"}, {ID: "b"}, {ID: "c"}, {ID: "c"}, {ID: "d"}}
	want := []Result{
		{Outcome: SkippedNotNewer}, {Outcome: Tombstoned},
		{Outcome: Applied}, {Outcome: SkippedNotNewer},
		{Outcome: SkippedGone}, {Outcome: SkippedGone},
		{Err: context.Canceled},
	}
	if got := done.results(hints); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
