package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/fhiroperator/fhir-operator/internal/projection"
)

const (
	// tableWait is how long an erasure waits for a table, such as one on which an index is being built. It holds up
	// no reader or writer meanwhile.
	tableWait = time.Minute
	// eraseAttempts allows for a swap, which takes a table from under it.
	eraseAttempts = 3
)

// Erase removes resources, and whatever refers to the Patients among them, from every definition of every view, and
// keeps them out. Unless confirmed, it only counts. No write is in flight while it removes.
func (p Projection) Erase(
	ctx context.Context, subjects []projection.Ref, actor string, confirmed bool,
) (projection.Receipt, error) {
	receipt := projection.Receipt{Actor: actor, Time: time.Now()}
	e := &erasure{named: map[string][]string{}}
	for _, subject := range subjects {
		receipt.Subjects = append(receipt.Subjects, subject.String())
		e.named[subject.Type] = append(e.named[subject.Type], subject.ID)
	}
	if !confirmed {
		return p.previewErasure(ctx, e, receipt)
	}
	return p.erase(ctx, e, receipt)
}

func (p Projection) previewErasure(
	ctx context.Context, e *erasure, receipt projection.Receipt,
) (projection.Receipt, error) {
	err := p.withTables(ctx, "erase", func(tx pgx.Tx) (err error) {
		receipt.Tables, err = e.preview(ctx, tx)
		return err
	})
	if err != nil {
		return receipt, err
	}
	err = p.withTables(ctx, "read the erasure back", func(tx pgx.Tx) error { return noteCopies(ctx, tx, &receipt) })
	return receipt, err
}

// erase confirms the receipt only from a read after the commit.
func (p Projection) erase(ctx context.Context, e *erasure, receipt projection.Receipt) (projection.Receipt, error) {
	err := p.withTables(ctx, "erase", func(tx pgx.Tx) error { return e.carryOut(ctx, tx, &receipt) })
	if err != nil {
		return receipt, err
	}
	err = p.withTables(ctx, "read the erasure back", func(tx pgx.Tx) error {
		if err := e.readBack(ctx, tx); err != nil {
			return err
		}
		return noteCopies(ctx, tx, &receipt)
	})
	receipt.Confirmed = err == nil
	return receipt, err
}

func (p Projection) withTables(ctx context.Context, step string, work func(pgx.Tx) error) (err error) {
	for range eraseAttempts {
		err = p.transact(ctx, step, func(tx pgx.Tx) error {
			if _, err := tx.Exec(ctx, viewSettings); err != nil {
				return err
			}
			if err := waitForLocks(ctx, tx, tableWait); err != nil {
				return err
			}
			return work(tx)
		})
		if sqlState(err) != undefinedTable {
			break
		}
	}
	return err
}

// noteCopies names the materialized views that users have made from the operator's tables, at any remove, and the
// publications that have any of those tables.
func noteCopies(ctx context.Context, tx pgx.Tx, receipt *projection.Receipt) (err error) {
	receipt.NotCleared, err = collect(ctx, tx, pgx.RowTo[string], `
		WITH RECURSIVE readers (oid) AS (
			SELECT rows_table::oid FROM operator.views
			UNION
			SELECT w.ev_class FROM readers
			JOIN pg_depend d ON d.refobjid = readers.oid AND d.classid = 'pg_rewrite'::regclass
			JOIN pg_rewrite w ON w.oid = d.objid
		)
		SELECT 'the materialized view ' || oid::regclass || ', until it is refreshed'
		FROM readers JOIN pg_class USING (oid) WHERE relkind = 'm'
		UNION
		SELECT format('the subscribers of the publication %I, which were not checked', pubname)
		FROM (`+publishedSQL+`) published WHERE relid IN (SELECT rows_table FROM operator.views)
		ORDER BY 1`)
	return err
}
