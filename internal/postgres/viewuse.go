package postgres

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/fhiroperator/fhir-operator/internal/projection"
)

var (
	errLocked      = errors.New("its table is locked by another session, such as one that is building an index")
	errRowSecurity = errors.New("row security hides rows of its table from the operator's role: " +
		"give the role BYPASSRLS, or a policy USING (true) and no restrictive one, or do not FORCE row security")
	errRebound = errors.New("the database has been bound to another FHIR server: set fhir.url to that one")
)

const rejection = "a constraint, index or trigger on the table rejects it (SQLSTATE "

// viewSettings keeps a locked table from holding a connection for long. It also keeps plans on the indexes while a
// table has no statistics, as just after a load.
const viewSettings = `SELECT set_config('lock_timeout', '1s', true), set_config('enable_seqscan', 'off', true),
	set_config('jit', 'off', true)`

// useViews lends a connection for work on the tables of some definitions, and tells their own failures from others.
func (db *DB) useViews(ctx context.Context, ids []int, step string, work func(*pgxpool.Conn) error) error {
	if err := db.Migrate(ctx); err != nil {
		return err
	}
	if err := db.pool.viewUsers.Acquire(ctx, 1); err != nil {
		return wrap(step, err)
	}
	defer db.pool.viewUsers.Release(1)
	var failure error
	err := db.pool.use(ctx, func(conn *pgxpool.Conn) error {
		failure = work(conn)
		return failure
	})
	if failure == nil {
		return wrap(step, err)
	}
	return classify(ids, step, failure)
}

func inClass(state string, classes ...string) bool {
	return slices.ContainsFunc(classes, func(class string) bool { return strings.HasPrefix(state, class) })
}

// refusesValue reports whether an error is of a type, a constraint, an index or a trigger that will not have a row.
func refusesValue(state string) bool { return inClass(state, "22", "23", "54", "P0") }

// classify also replaces the errors whose text may quote a value.
func classify(ids []int, step string, err error) error {
	state := sqlState(err)
	switch {
	case state == otherServer:
		return wrap(step, errRebound)
	case state == "" || inClass(state, "08", "25", "53", "57"): // The connection, or the whole server.
		return wrap(step, err)
	case inClass(state, "22"):
		return projection.ValueError{Reason: "it does not fit its column's type (SQLSTATE " + state + ")"}
	case refusesValue(state):
		return projection.ValueError{Reason: rejection + state + ")"}
	case inClass(state, undefinedTable, "42883", "42703"): // No such table, function or column.
		err = projection.ErrRetired
	case state == lockNotAvailable:
		err = errLocked
	case state == rowSecurityApplies:
		err = errRowSecurity
	}
	return projection.TargetError{IDs: ids, Cause: wrap(step, err)}
}

// queryView is query for a statement on one definition's tables.
func queryView[T any](
	ctx context.Context, db *DB, id int, step string, scan pgx.RowToFunc[T], sql string, args ...any,
) ([]T, error) {
	var items []T
	batch := new(pgx.Batch)
	batch.Queue(viewSettings)
	batch.Queue(sql, args...).Query(func(rows pgx.Rows) (err error) {
		items, err = pgx.CollectRows(rows, scan)
		return err
	})
	send := func(conn *pgxpool.Conn) error { return conn.SendBatch(ctx, batch).Close() }
	err := db.useViews(ctx, []int{id}, step, send)
	return items, err
}

// find is findObjects on a connection of its own.
func (db *DB) find(ctx context.Context, condition string, args ...any) (found []objects, err error) {
	err = db.use(ctx, "find the view", func(conn *pgxpool.Conn) error {
		found, err = findObjects(ctx, conn, condition, args...)
		return err
	})
	return found, err
}
