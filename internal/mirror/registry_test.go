package mirror_test

import (
	"testing"

	"github.com/fhiroperator/fhir-operator/internal/mirror"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

func TestAViewChangesHandsOnlyByTheRulesOfItsOrigin(t *testing.T) {
	b := loaded(t, 2)
	sweep := func(declared mirror.Declared) report.Run {
		declared.Views = b.Views
		run := b.Mirror.Sweep(t.Context(), mirror.SweepRequest{Declared: declared})
		b.Equal(run.Error, "")
		return run
	}
	const current = `SELECT id, origin FROM operator.views WHERE state <> 'retired'`
	b.Declare(b.ChangedBP())
	b.Equal(sweep(mirror.Declared{Origin: mirror.Defaults}).Found(report.Unadopted), true)
	b.Equal(sweep(mirror.Declared{Origin: mirror.Trial, BesideService: true}).Found(report.Unadopted), true)
	b.Equal(b.SQL(current), "1|chosen")

	sweep(mirror.Declared{Origin: mirror.Defaults, Adopt: true})
	b.Equal(b.SQL(current), "2|defaults")
	sweep(mirror.Declared{Origin: mirror.Chosen})
	b.Equal(b.SQL(current), "2|chosen")
}

func TestASyncIsAKeepaliveAndALookIsNot(t *testing.T) {
	b := loaded(t, 1)
	declared := mirror.Declared{Views: b.Views}
	const isRecent = `SELECT claimed_at > now() - interval '1 hour' FROM operator.views`
	b.SQL(`UPDATE operator.views SET claimed_at = now() - interval '1 day'`)
	_, err := b.Mirror.Registry.Look(t.Context(), declared)
	b.Equal([]any{err, b.SQL(isRecent)}, []any{nil, "f"})
	_, err = b.Mirror.Registry.Sync(t.Context(), declared)
	b.Equal([]any{err, b.SQL(isRecent)}, []any{nil, "t"})
}
