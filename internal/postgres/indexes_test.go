package postgres_test

import (
	"strings"
	"testing"

	"github.com/fhiroperator/fhir-operator/dev/pgbed"
	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/internal/mirror"
	"github.com/fhiroperator/fhir-operator/internal/postgres"
	"github.com/fhiroperator/fhir-operator/internal/projection"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

func indexesOf(b *pgbed.Bed) string {
	return b.SQL(`SELECT split_part(pg_get_indexdef(indexrelid), 'USING ', 2) FROM pg_index
		WHERE indrelid = 'bp'::regclass AND indisvalid ORDER BY 1`)
}

func TestOnePatientsRowsAmongTwoMillionComeByIndex(t *testing.T) {
	b := loaded(t, 1)
	b.SQL(`DROP INDEX operator_rows_1; ALTER TABLE bp SET UNLOGGED;
		INSERT INTO bp (resource_id, patient_id) SELECT i, 'q' || i / 20 FROM generate_series(1, 2000000) i`)
	b.Equal(b.Index(), []string{"build the index on patient_id"})
	plan := b.SQL(`EXPLAIN ANALYZE SELECT * FROM bp WHERE patient_id = 'q777'`)
	b.Contains(plan, "operator_key_1_", "rows=20 loops=1")
	b.Equal(strings.Contains(plan, "Seq Scan"), false)
	views, err := countedViews(b)
	b.Equal([]any{err, views[0].Rows.IsEstimate, views[0].Rows.Count > 1_900_000}, []any{nil, true, true})
}

func TestATagChangesAnIndexWithNoDownload(t *testing.T) {
	b := pgbed.New(t)
	b.Fill(5)
	bp := b.BP() + "      - {name: parts, path: performer.getReferenceKey(), collection: true}\n"
	b.Declare(bp)
	_, err := b.Mirror.Registry.Sync(t.Context(), mirror.Declared{Views: b.Views})
	b.Equal([]any{err, len(b.Index())}, []any{nil, 0}) // Its first load comes first.
	b.Sweep()
	b.Index()
	b.Equal(indexesOf(b), "btree (patient_id) btree (resource_id) gin (parts)")

	b.Declare(tagged(tagged(bp, "patient_id", "operator/index", "false"), "systolic", "operator/index", "true"))
	b.StandIn.TakeRequests()
	b.Equal(b.Index(), []string{"drop the index on patient_id", "build the index on systolic"})
	b.Equal([]int{len(b.Index()), len(b.StandIn.TakeRequests())}, []int{0, 0})
	b.Equal(b.Sweep().Changes, []report.Change{})
	stored, err := postgres.Catalog{DB: b.DB}.LiveViews(t.Context())
	b.Equal([]any{err, stored[0].Indexed()}, []any{nil, []string{"systolic", "parts"}})

	b.Declare(bp)
	defaults := mirror.Declared{Views: b.Views, Origin: mirror.Defaults}
	b.Equal(b.Mirror.Index(t.Context(), defaults).Changes, []report.Change{})
	b.SQL(`CREATE INDEX theirs ON bp (patient_id, effective)`)
	b.Equal(b.Index(), []string{"drop the index on systolic"})
	b.Equal(indexesOf(b), "btree (patient_id, effective) btree (resource_id) gin (parts)")
}

func TestAnIndexIsBuiltBesideWritesAndAgainIfThatWasCutOff(t *testing.T) {
	b := loaded(t, 5)
	release := b.Hold(`UPDATE bp SET systolic = systolic WHERE resource_id = 'o0'`)
	built := make(chan report.Run, 1)
	go func() { built <- b.Mirror.Index(t.Context(), mirror.Declared{Views: b.Views}) }()
	const builders = ` FROM pg_stat_progress_create_index WHERE datname = current_database() AND lockers_total > 0`
	rig.Eventually(t, "the build waits for the writer", func() bool { return b.SQL(`SELECT count(*)`+builders) == "1" })
	amend(b, "o1", "p1")
	b.Equal(b.Hint("o1"), projection.Result{Outcome: projection.Applied})
	b.Equal(len(b.Index()), 0) // It leaves the other's build alone.

	b.SQL(`SELECT pg_cancel_backend(pid)` + builders)
	b.Contains((<-built).Error, "index the view bp", "column patient_id")
	release()
	b.Equal(indexesOf(b), "btree (resource_id)")
	b.Index()
	b.Equal(indexesOf(b), "btree (patient_id) btree (resource_id)")
}

func TestAnUpgradedTableGetsItsIndexes(t *testing.T) {
	b := atSchema1(t)
	b.Sweep(report.Undeclared)
	b.Index()
	b.Equal(indexesOf(b), "btree (patient_id) btree (resource_id)")
	b.Equal(b.SQL(`SELECT name, row_count FROM operator_views ORDER BY 1`), "bp|27 old|27")
}
