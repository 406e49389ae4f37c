package postgres

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/fhiroperator/fhir-operator/internal/projection"
	"github.com/fhiroperator/fhir-operator/internal/view"
)

// smallTable is the size in bytes up to which a table is filled in the moment for which a swap locks it anyway.
const smallTable = 4 << 20

// succession hands a live table on from the Old definition to the one that was Built beside it, whose objects it names
// as they will be. The table, its SQL view and its versions stay the same relations, so all that users have attached
// stays too, and an earlier snapshot still sees the earlier rows.
type succession struct {
	objects
	Old, Built objects
}

// Rejection is the failure of a resource whose rows the table will not have, up to its SQLSTATE.
func (succession) Rejection() string { return projection.ValueError{Reason: rejection}.Error() }

// plan fails if anything stands in the way.
func (s succession) plan(ctx context.Context, tx pgx.Tx) (reshaping, error) {
	r, err := planReshaping(ctx, tx, s.Old, s.columns)
	if err != nil {
		return r, err
	}
	if len(r.obstacles) > 0 {
		return r, obstaclesError{r.obstacles}
	}
	if !r.hasProjection {
		return r, refuseTaken(ctx, tx, s.Projection())
	}
	return r, nil
}

// planAlone plans with no reader or writer at the table. A swap that cannot be made holds up none of them.
func (s succession) planAlone(ctx context.Context, tx pgx.Tx) (reshaping, error) {
	if r, err := s.plan(ctx, tx); err != nil {
		return r, err
	}
	if err := s.Old.lockAlone(ctx, tx); err != nil {
		return reshaping{}, err
	}
	return s.plan(ctx, tx) // Something may have been attached before the lock.
}

// addAhead gives a large table the columns that are new, all null. Where none is, it still shows that the table can be
// locked, before the work of filling it is spent.
func (s succession) addAhead(ctx context.Context, tx pgx.Tx) error {
	var size int64
	const sizes = `SELECT pg_table_size($1::text::regclass) + pg_table_size($2::text::regclass)`
	if err := tx.QueryRow(ctx, sizes, s.Table(), s.Built.Table()).Scan(&size); err != nil || size <= 2*smallTable {
		return err
	}
	r, err := s.planAlone(ctx, tx)
	if err != nil || len(r.retyped()) > 0 || slices.Contains(namesOf(r.added), view.ResourceID) {
		return err
	}
	if err := addColumns(ctx, tx, s.objects, r.added); err != nil {
		return err
	}
	if err := s.tryTriggers(ctx, tx); err != nil {
		return err
	}
	_, err = tx.Exec(ctx, `UPDATE operator.views SET ahead = ahead || $2 WHERE id = $1`, s.Old.id, namesOf(r.added))
	return err
}

// carryOut holds up readers only from when it changes the columns, which is after the filling unless it must add one.
func (s succession) carryOut(ctx context.Context, tx pgx.Tx) error {
	r, err := s.plan(ctx, tx)
	if err != nil {
		return err
	}
	steps := []swapStep{succession.fill, succession.reshape, succession.handOver}
	if len(r.added) > 0 {
		steps = []swapStep{succession.reshape, succession.fill, succession.handOver}
	}
	for _, step := range steps {
		if err := step(s, ctx, tx); err != nil {
			return err
		}
	}
	return s.announceNulls(ctx, tx, r.retyped())
}

// announceNulls writes the rows in which a column that has changed its type is null. They have lost their old value
// without a write, so no subscriber or trigger would know.
func (s succession) announceNulls(ctx context.Context, tx pgx.Tx, retyped []string) error {
	var statements []string
	for _, name := range retyped {
		const rewrite = `UPDATE %s SET %s = NULL WHERE %[2]s IS NULL`
		statements = append(statements, fmt.Sprintf(rewrite, s.Table(), quote(name)))
	}
	return runAll(ctx, tx, statements...)
}

func (s succession) reshape(ctx context.Context, tx pgx.Tx) error {
	r, err := s.planAlone(ctx, tx)
	if err != nil {
		return err
	}
	next := s.Old
	next.columns = s.columns
	if err := r.apply(ctx, tx, next); err != nil || len(r.added)+len(r.dropped) == 0 {
		return err
	}
	return s.tryTriggers(ctx, tx)
}

// fill keeps out the operator's other writers, erasures included, and no reader.
func (s succession) fill(ctx context.Context, tx pgx.Tx) error {
	if err := lockExisting(ctx, tx, "EXCLUSIVE", s.Old.Versions(), s.Built.Versions()); err != nil {
		return err
	}
	var seesEveryRow bool
	err := tx.QueryRow(ctx, `SELECT operator.sees_every_row($1::text::regclass)`, s.Table()).Scan(&seesEveryRow)
	if err != nil {
		return err
	}
	if !seesEveryRow {
		return errRowSecurity
	}
	if err := runParts(ctx, tx, s.Old, "row index"); err != nil {
		return err
	}
	hasVersions, err := s.Old.holds(ctx, tx, versionsExist)
	if err != nil {
		return err
	}
	if !hasVersions {
		return runParts(ctx, tx, s, "merge rows")
	}
	return runParts(ctx, tx, s, "merge failed", "merge rows", "merge versions")
}

// handOver gives the live relations the names by which the new definition knows them.
func (s succession) handOver(ctx context.Context, tx pgx.Tx) error {
	hasVersions, err := s.Old.holds(ctx, tx, versionsExist)
	if err != nil {
		return err
	}
	statements := []string{
		`LOCK ` + s.Built.Versions(),
		`DROP TABLE ` + s.Built.Table(),
		`ALTER INDEX ` + quote(s.schema, s.Old.Index()) + ` RENAME TO ` + s.Index(),
	}
	if hasVersions {
		statements = append(statements,
			`DROP TABLE `+s.Built.Versions(),
			`ALTER TABLE `+s.Old.Versions()+` RENAME TO `+versionsName(s.id),
			`ALTER INDEX IF EXISTS operator.`+s.Old.TimeIndex()+` RENAME TO `+s.TimeIndex())
	}
	if err := runAll(ctx, tx, statements...); err != nil {
		return err
	}
	if err := retire(ctx, tx, s.Old); err != nil {
		return err
	}
	if _, err := tx.Exec(ctx, `UPDATE operator.views SET rows_table = NULL WHERE id = $1`, s.Old.id); err != nil {
		return err
	}
	if err := makeLive(ctx, tx, s.objects); err != nil {
		return err
	}
	if err := refit(ctx, tx, s.objects); err != nil {
		return err
	}
	return runAll(ctx, tx, `DROP FUNCTION IF EXISTS `+s.Old.Visible())
}
