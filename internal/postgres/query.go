package postgres

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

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
	ctx context.Context, db *DB, step string, scan pgx.RowToFunc[T], sql string, args ...any,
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

// send runs a batch as one transaction.
func (db *DB) send(ctx context.Context, step string, batch *pgx.Batch) error {
	return db.transact(ctx, step, func(tx pgx.Tx) error { return tx.SendBatch(ctx, batch).Close() })
}

// sendAlone is send for a transaction that is the only one to write a table. The lock cannot be part of the batch,
// whose statements are all parsed first, and take weaker locks then that would deadlock with it.
func (db *DB) sendAlone(ctx context.Context, step, table string, batch *pgx.Batch) error {
	return db.transact(ctx, step, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `LOCK `+table+` IN EXCLUSIVE MODE`); err != nil {
			return err
		}
		return tx.SendBatch(ctx, batch).Close()
	})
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

// moment scans a timestamp in UTC, with NULL as the zero time.
type moment struct{ *time.Time }

func (m moment) Scan(value any) error {
	scanned, _ := value.(time.Time)
	*m.Time = scanned.UTC()
	return nil
}

// nullable turns the zero time into NULL.
func nullable(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return &t
}
