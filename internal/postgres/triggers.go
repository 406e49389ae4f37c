package postgres

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
)

// trialWrites updates, deletes and inserts one row. The plans go first, since they are of the columns as they were.
const trialWrites = `
	DISCARD PLANS;
	INSERT INTO %[1]s (resource_id) SELECT '' WHERE NOT EXISTS (SELECT FROM %[1]s);
	UPDATE %[1]s SET resource_id = resource_id WHERE ctid = (SELECT ctid FROM %[1]s LIMIT 1);
	WITH gone AS (DELETE FROM %[1]s WHERE ctid = (SELECT ctid FROM %[1]s LIMIT 1) RETURNING *)
	INSERT INTO %[1]s (%[2]s) SELECT %[2]s FROM gone;
	SET CONSTRAINTS ALL IMMEDIATE`

// tryTriggers fails if the users' triggers no longer work now that the table's columns have changed, as one that copies
// whole rows does not. It would fail every write and every erasure. What it writes is rolled back.
func (o objects) tryTriggers(ctx context.Context, tx pgx.Tx) error {
	triggers, err := collect(ctx, tx, pgx.RowTo[string],
		`SELECT tgname FROM pg_trigger WHERE tgrelid = to_regclass($1) AND NOT tgisinternal ORDER BY 1`, o.Table())
	if err != nil || len(triggers) == 0 {
		return err
	}
	trial, err := tx.Begin(ctx)
	if err != nil {
		return err
	}
	errTrial := runAll(ctx, trial, fmt.Sprintf(trialWrites, o.Table(), o.Columns("")))
	if err := trial.Rollback(ctx); err != nil {
		return err
	}
	switch state := sqlState(errTrial); {
	case refusesValue(state): // That is about the row.
		return nil
	case inClass(state, "42"):
		const obstacle = "the trigger %s, which fails with the new columns (SQLSTATE %s)"
		return obstaclesError{[]string{fmt.Sprintf(obstacle, strings.Join(triggers, " or "), state)}}
	}
	return errTrial
}
