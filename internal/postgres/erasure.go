package postgres

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/fhiroperator/fhir-operator/internal/projection"
)

const patientType = "Patient"

// request is what the shares of one erasure have in common.
type request struct {
	named map[projection.Ref]bool
	// counted are those that a preview has counted, and that another share may come to as well.
	counted map[countedVersion]bool
}

type countedVersion struct {
	holding int
	id      string
}

// erasure is the resources that one share of a request comes to. Its maps are by resource type.
type erasure struct {
	request  *request
	subjects int
	// named are erased for good.
	named map[string][]string
	// referring refer to a named Patient, each with the latest time at which it is known to. They are redacted only
	// until a later version is another patient's, which may already be on the server.
	referring map[string]map[string]time.Time
}

func newErasure(subjects []projection.Ref, whole *request) *erasure {
	e := &erasure{request: whole, subjects: len(subjects), named: map[string][]string{}}
	for _, subject := range subjects {
		e.named[subject.Type] = append(e.named[subject.Type], subject.ID)
	}
	return e
}

func (e *erasure) patients() []string { return e.named[patientType] }

func (e *erasure) ids(resourceType string) []string {
	return slices.AppendSeq(slices.Clone(e.named[resourceType]), maps.Keys(e.referring[resourceType]))
}

func (e *erasure) preview(ctx context.Context, tx pgx.Tx) ([]projection.Cleared, error) {
	all, err := holdings(ctx, tx)
	if err != nil {
		return nil, err
	}
	return e.eachHolding(ctx, tx, all, func(h holding, ids []string) (projection.Cleared, error) {
		ids = slices.DeleteFunc(ids, func(id string) bool { return e.request.counted[countedVersion{h.ID, id}] })
		cleared, ofSeveral, err := e.describe(ctx, tx, h, ids)
		for _, id := range slices.Concat(ofSeveral, e.named[h.Resource]) {
			e.request.counted[countedVersion{h.ID, id}] = true
		}
		if err == nil && h.hasTable() {
			sql := `SELECT count(*) FROM ` + h.table() + ` WHERE resource_id = ANY ($1)`
			err = tx.QueryRow(ctx, sql, ids).Scan(&cleared.Rows)
		}
		return cleared, err
	})
}

// describe counts what must go from a holding, but for its rows. It also returns those that refer to several Patients.
func (e *erasure) describe(
	ctx context.Context, tx pgx.Tx, h holding, ids []string,
) (cleared projection.Cleared, ofSeveral []string, err error) {
	cleared = projection.Cleared{Table: h.label(), Resources: len(ids)}
	isNamed := func(id string) bool { return e.request.named[projection.Ref{Type: patientType, ID: id}] }
	sql := `SELECT resource_id, patients FROM ` + h.versions() + `
		WHERE resource_id = ANY ($1) AND cardinality(patients) > 1`
	rows, _ := tx.Query(ctx, sql, ids) // Its error is also the rows'.
	var id string
	var patients []string
	_, err = pgx.ForEachRow(rows, []any{&id, &patients}, func() error {
		ofSeveral = append(ofSeveral, id)
		others := slices.DeleteFunc(slices.Clone(patients), isNamed)
		if len(others) > 0 && len(others) < len(patients) {
			cleared.Shared++
		}
		return nil
	})
	return cleared, ofSeveral, err
}

func (e *erasure) carryOut(ctx context.Context, tx pgx.Tx) ([]projection.Cleared, error) {
	all, err := lockAgainstWriters(ctx, tx)
	if err != nil {
		return nil, err
	}
	tables, err := e.eachHolding(ctx, tx, all, func(h holding, ids []string) (projection.Cleared, error) {
		cleared, _, err := e.describe(ctx, tx, h, ids)
		if err == nil {
			cleared.Rows, err = e.clear(ctx, tx, h, ids)
		}
		return cleared, err
	})
	if err != nil {
		return nil, err
	}
	// The versions are all that ties a row to its Patient, so they must not go while it stays.
	if err := e.readBack(ctx, tx); err != nil {
		return nil, err
	}
	return tables, e.keepOut(ctx, tx)
}

// lockAgainstWriters returns the holdings once no write is in flight.
func lockAgainstWriters(ctx context.Context, tx pgx.Tx) ([]holding, error) {
	if _, err := lockHoldings(ctx, tx); err != nil {
		return nil, err
	}
	if err := lockExclusively(ctx, tx, lockViews); err != nil {
		return nil, err
	}
	// From here on every writer waits, so this waits for next to nothing. A view may have been made in the meantime.
	if err := waitForLocks(ctx, tx, time.Second); err != nil {
		return nil, err
	}
	return lockHoldings(ctx, tx)
}

// clear erases what was named, and redacts the rest: its version stays, so that no earlier one can take its place.
func (e *erasure) clear(ctx context.Context, tx pgx.Tx, h holding, ids []string) (rows int, err error) {
	_, err = tx.Exec(ctx, `DELETE FROM `+h.versions()+` WHERE resource_id = ANY ($1)`, e.named[h.Resource])
	if err != nil {
		return 0, err
	}
	_, err = tx.Exec(ctx, `UPDATE `+h.versions()+`
		SET hidden = true, patients = NULL, failure = NULL, retracted = false, writes = writes + 1
		WHERE resource_id = ANY ($1)`, ids)
	if err != nil || !h.hasTable() {
		return 0, err
	}
	deleted, err := tx.Exec(ctx, `DELETE `+orphans(h), e.ids(h.Resource))
	return int(deleted.RowsAffected()), err
}

// readBack looks for the versions afresh, and for the rows of all that was found before.
func (e *erasure) readBack(ctx context.Context, tx pgx.Tx) error {
	all, err := holdings(ctx, tx)
	if err != nil {
		return err
	}
	afresh := erasure{named: e.named}
	left, err := afresh.eachHolding(ctx, tx, all, func(h holding, ids []string) (left projection.Cleared, err error) {
		left = projection.Cleared{Table: h.label(), Resources: len(ids)}
		if h.hasTable() {
			err = tx.QueryRow(ctx, `SELECT count(*) `+orphans(h), e.ids(h.Resource)).Scan(&left.Rows)
		}
		return left, err
	})
	for _, table := range left {
		if table.Resources+table.Rows > 0 {
			return errors.New("some of the data is still in " + table.Table + ": look for a trigger or a rule on it")
		}
	}
	return err
}

func (e *erasure) keepOut(ctx context.Context, tx pgx.Tx) error {
	const insert = `
		INSERT INTO operator.erased AS e
		SELECT DISTINCT operator.digest($1, id), $3::boolean FROM unnest($2::text[]) id
		ON CONFLICT (digest) DO UPDATE SET for_good = e.for_good OR excluded.for_good`
	const forGood, untilMoved = true, false
	batch := new(pgx.Batch)
	for resourceType, ids := range e.named {
		batch.Queue(insert, resourceType, ids, forGood)
	}
	for resourceType, ids := range e.referring {
		batch.Queue(insert, resourceType, slices.Collect(maps.Keys(ids)), untilMoved)
	}
	return tx.SendBatch(ctx, batch).Close()
}

// eachHolding visits what must go from each holding, and returns how much that is.
func (e *erasure) eachHolding(
	ctx context.Context, tx pgx.Tx, all []holding, visit func(h holding, ids []string) (projection.Cleared, error),
) ([]projection.Cleared, error) {
	if err := e.findReferring(ctx, tx, all); err != nil {
		return nil, err
	}
	tables := []projection.Cleared{}
	for _, h := range all {
		ids, err := e.affected(ctx, tx, h)
		if err != nil {
			return nil, err
		}
		cleared, err := visit(h, ids)
		if err != nil {
			return nil, err
		}
		tables = append(tables, cleared)
	}
	return tables, nil
}

// findReferring passes over Patients: one that links to an erased Patient is still someone else.
func (e *erasure) findReferring(ctx context.Context, tx pgx.Tx, all []holding) error {
	e.referring = map[string]map[string]time.Time{}
	for _, h := range all {
		if h.Resource == patientType {
			continue
		}
		if e.referring[h.Resource] == nil {
			e.referring[h.Resource] = map[string]time.Time{}
		}
		latest := e.referring[h.Resource]
		sql := `SELECT resource_id, last_updated FROM ` + h.versions() + ` WHERE patients && $1`
		rows, _ := tx.Query(ctx, sql, e.patients()) // Its error is also the rows'.
		var id string
		var updated time.Time
		_, err := pgx.ForEachRow(rows, []any{&id, &updated}, func() error {
			if updated.After(latest[id]) {
				latest[id] = updated
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// affected returns what must go from one holding. A later version than any that refers to the Patients stays.
func (e *erasure) affected(ctx context.Context, tx pgx.Tx, h holding) ([]string, error) {
	var ids []string
	var times []time.Time
	for id, updated := range e.referring[h.Resource] {
		ids = append(ids, id)
		times = append(times, updated)
	}
	return collect(ctx, tx, pgx.RowTo[string], fmt.Sprintf(`
		SELECT resource_id FROM %s WHERE resource_id = ANY ($1)
		UNION
		SELECT v.resource_id FROM unnest($2::text[], $3::timestamptz[]) r (id, updated),
			LATERAL (SELECT * FROM %[1]s WHERE resource_id = r.id OFFSET 0) v
		WHERE NOT v.hidden AND (v.deleted OR v.last_updated <= r.updated)`, h.versions()),
		e.named[h.Resource], ids, times)
}

// orphans selects the rows of the resources in $1 that have no version to show for them. Here and in affected, OFFSET 0
// keeps the plan to a look-up for each, whatever the statistics say.
func orphans(h holding) string {
	return `FROM ` + h.table() + ` r WHERE r.resource_id = ANY ($1)
		AND NOT EXISTS (
			SELECT FROM ` + h.versions() + ` v WHERE v.resource_id = r.resource_id AND NOT v.hidden OFFSET 0)`
}
