// Package postgres holds all of the operator's SQL, as one small store for each interface that needs one.
//
// Nothing here outlives a transaction on the server (no session lock, setting or named statement), so it works behind
// PgBouncer in transaction mode. Opening connects to nothing: the first use migrates, and a database that is down is an
// error of that use alone. No error quotes a row's value or the password.
package postgres

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/fhiroperator/fhir-operator/internal/input"
)

// The advisory locks, each held for one transaction.
const (
	lockMigrations = 0x6f70_6572_0001
	// lockViews is shared by every write to a view. An erasure and a rebinding take it alone. Whoever needs it locks its
	// tables first.
	lockViews = 0x6f70_6572_0002
	// lockDefinitions, with the hash of a view's name, is taken to change that view's objects.
	lockDefinitions = 0x6f70_6572
)

// The SQLSTATEs that mean something here.
const (
	readOnlyTransaction = "25006"
	dependentObjects    = "2BP01"
	insufficientRights  = "42501"
	undefinedTable      = "42P01"
	tooManyConnections  = "53300"
	lockNotAvailable    = "55P03"
	// These two are raised by the operator's own functions.
	rowsHidden  = "OP001"
	otherServer = "OP002"
)

// DB is one database.
type DB struct {
	pool *pool
	// schema is where new views get their tables.
	schema   string
	migrated atomic.Bool
}

// Open prepares a pool with room for the given number of concurrent writers, unless the URL sets pool_max_conns.
func Open(url *input.Secret, schema string, writers int) (*DB, error) {
	pool, err := newPool(url, writers)
	if err != nil {
		return nil, err
	}
	return &DB{pool: pool, schema: schema}, nil
}

// Address names the database, without the credentials with which it is reached.
func (db *DB) Address() string {
	c := db.pool.conns.Config().ConnConfig
	return fmt.Sprintf("%s:%d/%s", c.Host, c.Port, c.Database)
}

// UseSchema changes where new views get their tables. It must come before any work on views.
func (db *DB) UseSchema(schema string) { db.schema = schema }

// Close ends every connection.
func (db *DB) Close() { db.pool.conns.Close() }

func wrap(step string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("database: %s: %w", step, err)
}

func sqlState(err error) string {
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		return pgErr.Code
	}
	return ""
}

// use lends a connection to the migrated database.
func (db *DB) use(ctx context.Context, step string, work func(*pgxpool.Conn) error) error {
	if err := db.Migrate(ctx); err != nil {
		return err
	}
	return wrap(step, db.pool.use(ctx, work))
}

func (db *DB) exec(ctx context.Context, step, sql string, args ...any) error {
	return db.use(ctx, step, func(conn *pgxpool.Conn) error {
		_, err := conn.Exec(ctx, sql, args...)
		return err
	})
}

type querier interface {
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
}

func collect[T any](ctx context.Context, q querier, scan pgx.RowToFunc[T], sql string, args ...any) ([]T, error) {
	rows, _ := q.Query(ctx, sql, args...) // Its error is also the rows'.
	return pgx.CollectRows(rows, scan)
}

func query[T any](
	ctx context.Context,
	db *DB,
	step string,
	scan pgx.RowToFunc[T],
	sql string,
	args ...any,
) ([]T, error) {
	var items []T
	err := db.use(ctx, step, func(conn *pgxpool.Conn) (err error) {
		items, err = collect(ctx, conn, scan, sql, args...)
		return err
	})
	return items, err
}

// peek is query for commands that must not migrate. A table that does not exist yet has no rows.
func peek[T any](ctx context.Context, db *DB, step string, scan pgx.RowToFunc[T], sql string) ([]T, error) {
	var items []T
	err := db.pool.use(ctx, func(conn *pgxpool.Conn) (err error) {
		items, err = collect(ctx, conn, scan, sql)
		return err
	})
	if sqlState(err) == undefinedTable {
		return nil, nil
	}
	return items, wrap(step, err)
}

// transact runs a transaction in which each statement sees what was committed before it. Others may be waiting for its
// locks, so a process that freezes in it loses them.
func transact(ctx context.Context, conn *pgxpool.Conn, work func(pgx.Tx) error) error {
	const begin = `BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '30s'`
	return pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{BeginQuery: begin}, work)
}

func (db *DB) transact(ctx context.Context, step string, work func(pgx.Tx) error) error {
	return db.use(ctx, step, func(conn *pgxpool.Conn) error { return transact(ctx, conn, work) })
}

func lockExclusively(ctx context.Context, tx pgx.Tx, lock int64) error {
	_, err := tx.Exec(ctx, `SELECT pg_advisory_xact_lock($1)`, lock)
	return err
}

// waitForLocks limits how long the rest of a transaction waits for any one lock.
func waitForLocks(ctx context.Context, tx pgx.Tx, limit time.Duration) error {
	_, err := tx.Exec(ctx, fmt.Sprintf(`SET LOCAL lock_timeout = %d`, limit.Milliseconds()))
	return err
}

// moment scans a timestamp, with NULL as the zero time.
type moment struct{ *time.Time }

func (m moment) Scan(value any) error {
	*m.Time, _ = value.(time.Time)
	return nil
}

// nullable turns the zero time into NULL.
func nullable(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return &t
}
