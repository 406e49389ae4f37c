package postgres

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/fhiroperator/fhir-operator/internal/mirror"
	"github.com/fhiroperator/fhir-operator/internal/projection"
	"github.com/fhiroperator/fhir-operator/internal/view"
)

// The names of the operator's indexes on a view's table: any of them, and those on the view's own columns.
const (
	ownIndexName    = `^operator_(rows_\d+|key_\d+_\d+)$`
	columnIndexName = `^operator_key_\d+_\d+$`
)

// index is one on a whole table, by its first column.
type index struct {
	Name, Column, Method string
	IsOwn                bool
	// IsValid is false while it is being built, and after that has failed.
	IsValid bool
}

func methodFor(c view.Column) string {
	if c.SQLType.HasParts() {
		return "gin"
	}
	return "btree"
}

func (i index) serves(c view.Column) bool {
	return i.IsValid && i.Column == c.Name && i.Method == methodFor(c)
}

// indexStep is a change with its statements, none of which can run in a transaction.
type indexStep struct {
	mirror.IndexChange
	statements []string
}

// planIndexes leaves a column alone that an index of the users' already serves.
func planIndexes(ctx context.Context, q querier, o objects) (steps []indexStep, err error) {
	indexes, err := collect(ctx, q, pgx.RowToStructByPos[index], `
		SELECT relname, attname, amname, relname ~ $2, indisvalid
		FROM pg_index JOIN pg_class c ON c.oid = indexrelid JOIN pg_am am ON am.oid = relam
		JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0]
		WHERE indrelid = to_regclass($1) AND indpred IS NULL ORDER BY relname`, o.Table(), columnIndexName)
	if err != nil {
		return nil, err
	}
	attributes, err := attributesOf(ctx, q, o.Table())
	for _, a := range attributes {
		at := slices.IndexFunc(o.columns, a.is)
		if at < 0 {
			continue
		}
		if step := o.planIndex(o.columns[at], indexes); len(step.statements) > 0 {
			steps = append(steps, step)
		}
	}
	return steps, err
}

func (o objects) planIndex(c view.Column, indexes []index) indexStep {
	step := indexStep{Column: c.Name, Action: mirror.DropIndex}
	for _, i := range indexes {
		if i.IsOwn && i.Column == c.Name && (!c.Indexed || !i.serves(c)) {
			step.statements = append(step.statements, `DROP INDEX CONCURRENTLY IF EXISTS `+quote(o.schema, i.Name))
		}
	}
	if c.Indexed && !slices.ContainsFunc(indexes, func(i index) bool { return i.serves(c) }) {
		const create = `CREATE INDEX CONCURRENTLY IF NOT EXISTS operator_key_%d_%d ON %s USING %s (%s)`
		step.Action = mirror.BuildIndex
		step.statements = append(step.statements,
			fmt.Sprintf(create, o.id, crc32.ChecksumIEEE([]byte(c.Name)), o.Table(), methodFor(c), quote(c.Name)),
			`ANALYZE `+o.Table()+` (`+quote(c.Name)+`)`)
	}
	return step
}

// Index implements mirror.Catalog.
func (c Catalog) Index(ctx context.Context, target projection.Target) (made []mirror.IndexChange, err error) {
	err = c.use(ctx, "index the view "+target.View.Name, func(conn *pgxpool.Conn) error {
		found, err := findObjects(ctx, conn, `id = $1 AND `+tableInPlace+` AND NOT `+isBeingIndexed, target.ID)
		if err != nil || len(found) == 0 {
			return err
		}
		o := found[0]
		// Its text has the same hash, and differs at most in the tags for indexes, which an export must not lose.
		const retag = `UPDATE operator.views SET definition = $2 WHERE id = $1 AND definition <> $2`
		if _, err := conn.Exec(ctx, retag, o.id, string(target.View.Definition)); err != nil {
			return err
		}
		o.columns = target.View.OwnColumns()
		steps, failure := planIndexes(ctx, conn, o)
		for _, step := range steps {
			switch err := runInTurn(ctx, conn, step.statements); {
			case err == nil:
				made = append(made, step.IndexChange)
			case isRace(err):
				return failure
			case inClass(sqlState(err), "54"):
				const text = "column %s has a value that is too long for an index: " +
					"shorten it in the path, or set the tag operator/index to false"
				failure = errors.Join(failure, fmt.Errorf(text, step.Column))
			default:
				failure = errors.Join(failure, fmt.Errorf("column %s: %w", step.Column, err))
			}
		}
		return failure
	})
	return made, err
}

// isBeingIndexed goes by the locks, since another role's progress does not show its table.
const isBeingIndexed = `EXISTS (
	SELECT FROM pg_stat_progress_create_index JOIN pg_locks USING (pid)
	WHERE relation = rows_table AND datname = current_database())`

func runInTurn(ctx context.Context, conn *pgxpool.Conn, statements []string) error {
	for _, statement := range statements {
		if _, err := conn.Exec(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// isRace reports whether a build has met another, or a swap. The next run sees what they have left to do.
func isRace(err error) bool {
	const undefinedColumn, duplicateTable = "42703", "42P07"
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	return ok && inClass(refusal.Code, deadlockDetected, undefinedTable, undefinedColumn, duplicateTable)
}
