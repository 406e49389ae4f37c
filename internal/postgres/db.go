// Package postgres holds all of the operator's SQL, as one small store for each interface that needs one.
//
// Nothing here outlives a transaction on the server (no session lock, setting or named statement), so it works behind
// PgBouncer in transaction mode. Opening connects to nothing: the first use migrates, and a database that is down is an
// error of that use alone. No error quotes a row's value or the password.
//
// The column hidden marks a redacted version. Package projection says how the SQL's names for erasure map to its own.
package postgres

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgconn"
)

// The advisory locks, each held for one transaction.
const (
	lockMigrations = 0x6f70_6572_0001
	// lockViews is shared by every write to a view. An erasure and a rebinding take it exclusively. Whoever needs it
	// locks its tables first.
	lockViews = 0x6f70_6572_0002
	// lockDefinitions, with the hash of a view's name, is taken to change that view's objects.
	lockDefinitions = 0x6f70_6572
	// lockProblems, with the hash of a source, is taken to record what that has found.
	lockProblems = 0x6f70_6573
)

// The SQLSTATEs that mean something here.
const (
	readOnlyTransaction = "25006"
	dependentObjects    = "2BP01"
	insufficientRights  = "42501"
	undefinedTable      = "42P01"
	tooManyConnections  = "53300"
	lockNotAvailable    = "55P03"
	deadlockDetected    = "40P01"
	queryCanceled       = "57014"
	// These two are raised by the operator's own functions.
	rowSecurityApplies = "OP001"
	otherServer        = "OP002"
)

// DB is one database.
type DB struct {
	pool *pool
	// schema is where new views get their tables.
	schema   string
	migrated atomic.Bool
}

// Open prepares a pool with room for the given number of concurrent writers, unless the URL sets pool_max_conns.
func Open(login Login, schema string, writers int) (*DB, error) {
	pool, err := newPool(login, writers)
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
