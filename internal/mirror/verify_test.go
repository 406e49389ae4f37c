package mirror_test

import (
	"testing"

	"github.com/fhiroperator/fhir-operator/dev/pgbed"
	"github.com/fhiroperator/fhir-operator/internal/mirror"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

func TestADryRunCountsWhatAVerifyThenRepairs(t *testing.T) {
	b := loaded(t, 30)
	b.FHIR.Expunge("Observation/o1")
	b.SQL(`UPDATE bp SET systolic = 0 WHERE resource_id = 'o2'; INSERT INTO bp (resource_id) VALUES ('stray')`)
	before := b.SQL(`TABLE bp ORDER BY 1`)
	want := []report.Change{{Action: report.Repair, Subject: report.OfView("bp"), Notes: []string{"3 differences"}}}

	b.Equal(b.Verify(mirror.VerifyRequest{DryRun: true}).Changes, want)
	b.Equal(b.SQL(`TABLE bp ORDER BY 1`), before)
	b.Equal(b.Verify(mirror.VerifyRequest{}).Changes, want)
	b.Equal(b.SQL(`SELECT count(*), min(systolic) FROM bp`), "29|120")
	b.Equal(b.Verify(mirror.VerifyRequest{}).Changes, []report.Change{})
}

func TestAVerifyRemovesMoreThanATenthOnlyWithYes(t *testing.T) {
	b := loaded(t, 100)
	for n := range 11 {
		b.FHIR.Expunge("Observation/" + o(n))
	}
	b.Verify(mirror.VerifyRequest{}, report.MassRemoval)
	b.Equal(b.SQL(`SELECT count(*) FROM bp`), "100")
	b.Verify(mirror.VerifyRequest{AllowMassRemoval: true})
	b.EqualsServer()
}

func TestAVerifyLoadsAViewFirstOnlyIfAsked(t *testing.T) {
	b := pgbed.New(t)
	b.Fill(5)
	req := mirror.VerifyRequest{Declared: mirror.Declared{Views: b.Views}}
	run := b.Mirror.PrepareAndVerify(t.Context(), mirror.Preparation{}, req)
	b.Equal([]any{run.Found(report.Lagging), b.SQL(`SELECT count(*) FROM bp`)}, []any{true, "0"})
	run = b.Mirror.PrepareAndVerify(t.Context(), mirror.Preparation{Load: true}, req)
	b.Equal([]any{run.Error, len(run.Problems), run.Tallies[0].Read}, []any{"", 0, 5})
	b.EqualsServer()
}

func TestADatabaseOfAnotherServerIsRefusedUntilItIsRebound(t *testing.T) {
	b := loaded(t, 5)
	b.SQL(`UPDATE operator.server SET url = 'https://old.example/fhir'`)
	req := mirror.VerifyRequest{Declared: mirror.Declared{Views: b.Views}}
	b.Contains(b.Mirror.PrepareAndVerify(t.Context(), mirror.Preparation{}, req).Error, "old.example", "--rebind")
	b.Equal(b.Mirror.PrepareAndVerify(t.Context(), mirror.Preparation{Rebind: true, Load: true}, req).Error, "")
	b.Equal(b.SQL(`SELECT url FROM operator.server`), b.URL)
}
