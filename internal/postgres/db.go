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
	// lockViews is shared by every write to a view. Erasing and changing tables take it alone.
	lockViews = 0x6f70_6572_0002
)

// DB is a pool of connections.
type DB struct {
	pool *pgxpool.Pool
	// schema is where new views get their tables.
	schema   string
	migrated atomic.Bool
}

// Open prepares a pool with room for the given number of concurrent writers.
func Open(url *input.Secret, schema string, writers int) (*DB, error) {
	parse := func() (*pgxpool.Config, error) {
		value, err := url.Value()
		if err != nil {
			return nil, err
		}
		config, err := pgxpool.ParseConfig(value)
		if err != nil { // Its own text quotes the URL.
			return nil, errors.New("database.url is not a valid PostgreSQL URL, such as postgres://user:password@host/database, or names a file that cannot be read")
		}
		config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
		if config.ConnConfig.ConnectTimeout == 0 {
			config.ConnConfig.ConnectTimeout = 5 * time.Second
		}
		if config.ConnConfig.RuntimeParams["application_name"] == "" {
			config.ConnConfig.RuntimeParams["application_name"] = "fhir-operator"
		}
		return config, nil
	}
	config, err := parse()
	if err != nil {
		return nil, err
	}
	// Leases and records must not queue behind a load.
	config.MaxConns = int32(writers) + 4
	config.BeforeConnect = func(_ context.Context, conn *pgx.ConnConfig) error {
		current, err := parse() // The password may have been rotated.
		if err == nil {
			*conn = *current.ConnConfig
		}
		return err
	}
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	return &DB{pool: pool, schema: schema}, err
}

// Address names the database, without the credentials with which it is reached.
func (db *DB) Address() string {
	c := db.pool.Config().ConnConfig
	return fmt.Sprintf("%s:%d/%s", c.Host, c.Port, c.Database)
}

// Close ends every connection.
func (db *DB) Close() { db.pool.Close() }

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

func (db *DB) exec(ctx context.Context, step, sql string, args ...any) error {
	err := db.Migrate(ctx)
	if err == nil {
		_, err = db.pool.Exec(ctx, sql, args...)
		err = wrap(step, err)
	}
	return err
}

type querier interface {
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
}

func collect[T any](ctx context.Context, q querier, scan pgx.RowToFunc[T], sql string, args ...any) ([]T, error) {
	rows, _ := q.Query(ctx, sql, args...) // Its error is also the rows'.
	return pgx.CollectRows(rows, scan)
}

func query[T any](ctx context.Context, db *DB, step string, scan pgx.RowToFunc[T], sql string, args ...any) ([]T, error) {
	if err := db.Migrate(ctx); err != nil {
		return nil, err
	}
	items, err := collect(ctx, db.pool, scan, sql, args...)
	return items, wrap(step, err)
}

// alone runs a transaction that holds an advisory lock by itself.
func (db *DB) alone(ctx context.Context, lock int64, work func(pgx.Tx) error) error {
	return pgx.BeginTxFunc(ctx, db.pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		// Every writer waits for this lock, so a process that freezes while it holds it must lose it.
		if _, err := tx.Exec(ctx, fmt.Sprintf("SET LOCAL idle_in_transaction_session_timeout = '30s'; SELECT pg_advisory_xact_lock(%d)", lock)); err != nil {
			return err
		}
		return work(tx)
	})
}

// changeViews runs a transaction during which no view is written.
func (db *DB) changeViews(ctx context.Context, step string, work func(pgx.Tx) error) error {
	if err := db.Migrate(ctx); err != nil {
		return err
	}
	return wrap(step, db.alone(ctx, lockViews, work))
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
