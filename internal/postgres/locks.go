package postgres

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	// readersWait is how long readers are held up in one attempt to have their relations alone. It is less than the
	// second after which PostgreSQL looks for a deadlock, which would end the transaction of a reader who has one of
	// the relations and is waiting for another.
	readersWait  = 800 * time.Millisecond
	lockAttempts = 3
)

var errLongTransaction = obstaclesError{[]string{"a long transaction that is using the table"}}

func lockStatements(ctx context.Context, tx pgx.Tx, mode string, tables ...string) ([]string, error) {
	return collect(ctx, tx, pgx.RowTo[string], `
		SELECT format('LOCK %s IN %s MODE', name, $2::text) FROM unnest($1::text[]) name
		WHERE to_regclass(name) IS NOT NULL`, tables, mode)
}

func lockExisting(ctx context.Context, tx pgx.Tx, mode string, tables ...string) error {
	statements, err := lockStatements(ctx, tx, mode, tables...)
	if err != nil {
		return err
	}
	return runAll(ctx, tx, statements...)
}

// lockAlone keeps everyone away from a live definition's relations. It takes them in the order in which readers and
// writers do: the SQL view, the versions, the rows.
func (o objects) lockAlone(ctx context.Context, tx pgx.Tx) error {
	// This holds up nobody, and waits long enough for an autovacuum to give way.
	if err := lockExisting(ctx, tx, "SHARE UPDATE EXCLUSIVE", o.Versions(), o.Table()); err != nil {
		return err
	}
	// LOCK would go on from a view to its tables, in an order of its own.
	ofView, err := collect(ctx, tx, pgx.RowTo[string], `
		SELECT format('ALTER VIEW %s OWNER TO %s', $1::text, relowner::regrole) FROM pg_class
		WHERE oid = to_regclass($1)`, o.Projection())
	if err != nil {
		return err
	}
	ofTables, err := lockStatements(ctx, tx, "ACCESS EXCLUSIVE", o.Versions(), o.Table())
	if err != nil {
		return err
	}
	limit := fmt.Sprintf(`SET LOCAL statement_timeout = %d`, readersWait.Milliseconds())
	lockAll := `DO $$ BEGIN ` + strings.Join(append(ofView, ofTables...), "; ") + `; END $$`
	for range lockAttempts {
		err := pgx.BeginFunc(ctx, tx, func(attempt pgx.Tx) error {
			return runAll(ctx, attempt, limit, lockAll, `SET LOCAL statement_timeout TO DEFAULT`)
		})
		if sqlState(err) != queryCanceled {
			return err
		}
	}
	return errLongTransaction
}
